// A sortable, searchable table that puts one page of its rows in the document at a time.
// A column has a title and value(row). It may have show(value, row), order(row), the flags text and descending, and
// searched: true, or a function that gives a row's text. matches(row, text) finds further rows.

const PAGE_ROWS = 15;

// A variant's place as it is searched for, with or without "chr".
const placeText = (chromosome, position) => (position === null ? "" : `chr${chromosome ?? ""}:${position}`);

function pagedTable(root, size, columns, sortBy, { matches = () => false, noMatch = "No match" } = {}) {
  const [search, head, body, place] = ["input", "thead", "tbody", ".pager span"].map((s) => root.querySelector(s));
  const [previous, next] = root.querySelectorAll(".pager button");
  let sorted = columns[sortBy], descending = Boolean(sorted.descending), rows = [], page = 0, haystack = null;

  function matching() {
    const wanted = search.value.trim().toLowerCase().replace(/(\d),(?=\d{3})/g, "$1");
    if (!wanted) return indices(size);
    const searched = columns.filter((column) => column.searched);
    haystack ??= indices(size).map((i) => searched.map((column) => (column.searched === true ? column.value : column.searched)(i) ?? "").join("\n").toLowerCase());
    return indices(size).filter((i) => haystack[i].includes(wanted) || matches(i, wanted));
  }

  function refresh() {
    const keys = indices(size).map(sorted.order ?? sorted.value), sign = descending ? -1 : 1;
    const compare = (a, b) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign);
    rows = matching().sort((i, j) => compare(keys[i], keys[j]));
    head.replaceChildren(element("tr", {}, ...columns.map(headCell)));
    turn(0);
  }

  function headCell(column) {
    const onclick = () => {
      descending = column === sorted ? !descending : Boolean(column.descending);
      sorted = column;
      refresh();
    };
    const cell = element("th", { className: column.text ? "text" : "" }, element("button", { onclick }, column.title));
    if (column === sorted) cell.setAttribute("aria-sort", descending ? "descending" : "ascending");
    return cell;
  }

  function turn(to) {
    page = to;
    const first = page * PAGE_ROWS, shown = rows.slice(first, first + PAGE_ROWS);
    const cell = (i) => (column) => {
      const value = column.value(i), content = column.show ? column.show(value, i) : (value ?? "–");
      return element("td", { className: column.text ? "text" : "" }, content);
    };
    body.replaceChildren(...shown.map((i) => element("tr", {}, ...columns.map(cell(i)))));
    place.textContent = rows.length ? `${whole(first + 1)}–${whole(first + shown.length)} of ${whole(rows.length)}` : noMatch;
    previous.disabled = page === 0;
    next.disabled = first + PAGE_ROWS >= rows.length;
  }

  search.oninput = refresh;
  previous.onclick = () => turn(page - 1);
  next.onclick = () => turn(page + 1);
  refresh();
  return { refresh, find: (text) => ((search.value = text), refresh()) };
}
