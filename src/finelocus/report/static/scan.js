// Bring templates/scan.html to life. The address's fragment, as in #locus-3, says which locus is open.

async function showScan(data) {
  lociTable($("#loci"), data.loci);
  genomePlot($("#genome"), data);
  if (data.learned) learnedPlot($("#learned"), data.learned);
  let scrolled = 0;

  async function follow() {
    const row = Number(location.hash.match(/^#locus-(\d+)$/)?.[1]), open = row < data.loci.locus.length;
    if (!$("#scan").hidden) scrolled = scrollY;
    $("#scan").hidden = open;
    $("#opened").hidden = !open;
    if (open) {
      $("#locus-name").textContent = data.loci.locus[row];
      if (document.getElementById(`view-${row}`)) await openView(row);
      else emptiedView().append(...briefView(data, row));
    } else {
      for (const figure of document.querySelectorAll("#scan .figure")) Plotly.Plots.resize(figure);
    }
    scrollTo(0, open ? 0 : scrolled);
  }
  addEventListener("hashchange", follow);
  await follow();
}

function lociTable(root, loci) {
  const column = (title, name, options) => ({ title, value: (i) => loci[name][i], ...options });
  const figure = (title, name, show) => column(title, name, { show, descending: true });
  const state = (i) => (loci.converged[i] === false ? "not converged" : loci.status[i]);
  const verdict = (text) => element("span", { className: ["ok", "pass", null].includes(text) ? "" : "warn" }, text ?? "–");
  const link = (name, i) => element("a", { href: `#locus-${i}` }, name);
  const shortened = (id) => element("span", { title: id ?? "" }, id?.length > 24 ? `${id.slice(0, 23)}…` : (id ?? "–"));
  const columns = [
    column("Locus", "locus", { show: link, order: (i) => i, text: true, searched: true }),
    loci.trait.some((trait, i) => trait && !loci.locus[i].startsWith(trait)) && column("Trait", "trait", { text: true, searched: true }),
    column("Lead", "lead", { show: shortened, text: true, searched: true }),
    figure("−log₁₀ p", "log_p", (value) => fixed(value, 1)),
    figure("Variants", "n_used", whole),
    figure("Expected causal", "expected_count", (value) => fixed(value, 1)),
    figure("Sets", "n_credible_sets", whole),
    figure("Top PIP", "max_pip", probability),
    column("LD check", "ld_check", { show: verdict, searched: true }),
    { title: "Status", value: state, show: verdict, searched: true },
  ].filter(Boolean);
  pagedTable(root, loci.locus.length, columns, 0);
}

// For a locus without a view: why it has no fit, or its sets.
function briefView({ loci, sets }, row) {
  const paragraph = (text, className = "") => element("p", { className }, text);
  if (loci.status[row] !== "ok") return [paragraph(`This locus has no fit (${loci.status[row]}). ${loci.reason[row] ?? ""}`, "notice")];
  const own = indices(sets?.locus.length ?? 0).filter((i) => sets.locus[i] === loci.locus[row]);
  const about = (i) =>
    `Set ${sets.credible_set[i]} is led by ${sets.lead[i]}: size ${whole(sets.size[i])}, ` +
    `coverage ${probability(sets.coverage[i])}, purity ${fixed(sets.min_abs_r[i])}.`;
  const count = loci.n_credible_sets[row], warnings = loci.warnings[row];
  return [
    paragraph(`${count || "No"} credible set${count > 1 ? "s" : ""}.`, "headline"),
    ...own.map((i) => paragraph(about(i))),
    ...(warnings ? [paragraph(`Warnings: ${warnings}`, "notice")] : []),
    paragraph("This page has no room for the figures of every locus. This one's variants are in variants.tsv.", "caption"),
  ];
}

// Where each chromosome starts when they are laid end to end, each spanning its own data, with room for its name.
function chromosomeLayout(chromosome, position) {
  const spans = new Map();
  chromosome.forEach((name, i) => {
    if (name === null || position[i] === null) return;
    const [low, high] = spans.get(name) ?? [Infinity, 0];
    spans.set(name, [Math.min(low, position[i]), Math.max(high, position[i])]);
  });
  const names = [...spans.keys()].sort(new Intl.Collator("en", { numeric: true }).compare);
  const gap = 0.006 * [...spans.values()].reduce((sum, [low, high]) => sum + high - low, 1);
  let end = 0;
  return new Map(names.map((name, order) => {
    const [low, high] = spans.get(name), width = Math.max(high - low, 4 * gap);
    const offset = names.length > 1 ? end + (width - low - high) / 2 : 0;
    end += width + gap;
    return [name, { order, offset, middle: offset + (low + high) / 2 }];
  }));
}

function genomePlot(node, { loci, overview, significant }) {
  const size = overview.position.length, leads = loci.lead_position.map((lead, i) => lead ?? (loci.start[i] + loci.end[i]) / 2);
  const chromosome = [...overview.chromosome, ...loci.chromosome], position = [...overview.position, ...leads];
  const layout = chromosomeLayout(chromosome, position), y = [...overview.neg_log10_p, ...loci.log_p.map((value) => value ?? 0)];
  const x = position.map((p, i) => (p === null || chromosome[i] === null ? null : (layout.get(chromosome[i]).offset + p) / 1e6));
  const names = [...layout.keys()].map(plotText), ticks = { tickvals: [...layout.values()].map((c) => c.middle / 1e6), ticktext: names, tickangle: 0 };
  const top = Math.max(largest(y), significant ?? 1);
  const kind = (i) => (loci.status[i - size] !== "ok" ? 2 : loci.n_credible_sets[i - size] ? 0 : 1);
  const kinds = [["With a set", signalMarker({ number: 1, hasSet: true })], ["No set", { symbol: "circle-open", color: INK }], ["Not fitted", { symbol: "x", color: INK }]];
  const hover = (i) => `<b>${plotText(loci.locus[i - size])}</b><br>lead ${plotText(loci.lead[i - size] ?? "–")}<br>sets: ${whole(loci.n_credible_sets[i - size])}`;

  zoomable(node, x, (range, rows) => {
    const panel = [range[1] - range[0], top], background = thinned(rows.filter((i) => i < size), x, y, panel);
    const shade = (color, odd) => points(background.filter((i) => layout.get(chromosome[i]).order % 2 === odd), x, y, () => "", { color, size: 5 }, { hoverinfo: "skip" });
    const marks = ([name, marker], k) => {
      const own = thinned(rows.filter((i) => i >= size && kind(i) === k), x, y, panel, 1000);
      return points(own, x, y, hover, { ...marker, size: 9 }, { name, showlegend: true, customdata: own.map((i) => i - size) });
    };
    draw(node, [shade(GREY, 0), shade("#6f93b5", 1), ...kinds.map(marks)], {
      xaxis: axis(names.length === 1 ? `Position on chromosome ${names[0]} (Mb)` : "Chromosome", { range, showgrid: false, ...(names.length > 1 && ticks) }),
      yaxis: axis("−log<sub>10</sub> <i>p</i>", { range: [-0.03 * top, 1.08 * top], fixedrange: true }),
      shapes: significant ? [significanceLine(significant)] : [],
    });
  });
  node.on("plotly_click", (click) => (location.hash = `locus-${click.points[0].customdata}`));
}

function learnedPlot(node, { k, prior, learned, learned_se: error }) {
  const bars = (name, y, color) => ({ type: "bar", name, x: k, y, marker: { color } });
  const whiskers = { array: learned.map((p, i) => Math.min(error[i], 1 - p)), arrayminus: learned.map((p, i) => Math.min(error[i], p)) };
  draw(node, [bars("As fitted", prior, GREY), { ...bars("Learned", learned, ACCENT), error_y: { ...whiskers, color: INK, thickness: 1 } }], {
    xaxis: axis("Number of causal variants", { dtick: 1, showgrid: false, fixedrange: true }),
    yaxis: axis("Probability", { rangemode: "tozero", fixedrange: true }),
  });
}
