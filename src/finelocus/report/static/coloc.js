// Bring templates/coloc.html to life. The address's fragment names the open pair, so a bookmark outlives a rerun.

const SCALES = { p: "−log<sub>10</sub> <i>p</i>", bf: "log<sub>10</sub> Bayes factor", pip: "PIP" };
const PAIR_NAMES = ["locus_a", "trait_a", "signal_a", "study_b", "locus_b", "trait_b", "signal_b"];
const pairAddress = (table, i) => `#pair=${PAIR_NAMES.map((name) => encodeURIComponent(table[name][i])).join("/")}`;
const directionText = (sign) => (sign === null ? "–" : sign > 0 ? "same" : "opposite");

async function showColoc({ pairs, best }) {
  const rows = new Map(pairs.signal_a.map((_, i) => [pairAddress(pairs, i), i]));
  pagedTable($("#best"), best.signal_a.length, colocColumns(best, rows, ["h4"]), 0);
  const columns = colocColumns(pairs, rows, ["h3", "h4"]);
  pagedTable($("#pairs"), rows.size, columns, columns.findIndex(({ title }) => title === "H4"));
  let scrolled = 0;

  async function follow() {
    const row = rows.get(location.hash), open = row !== undefined;
    if (!$("#overview").hidden) scrolled = scrollY;
    $("#overview").hidden = open;
    $("#opened").hidden = !open;
    if (open) await showPair(pairs, row);
    scrollTo(0, open ? 0 : scrolled);
  }
  addEventListener("hashchange", follow);
  await follow();
}

function colocColumns(table, rows, hypotheses) {
  const column = (title, name, options) => ({ title, value: (i) => table[name][i], ...options });
  const text = (...names) => ({ text: true, searched: (i) => names.map((name) => table[name]?.[i] ?? "").join("\n") });
  const several = (name) => new Set(table[name].filter((value) => value !== null)).size > 1;
  const signal = (side) => (lead, i) => (lead === null ? "–" : `${table[`signal_${side}`][i]}: ${shortened(lead)}`);
  const link = (gene, i) => (rows.has(pairAddress(table, i)) ? element("a", { href: pairAddress(table, i) }, gene) : (gene ?? "–"));
  return [
    column("Locus", "locus_a", { ...text("locus_a", "trait_a"), order: (i) => i }),
    several("trait_a") && column("Trait", "trait_a", { text: true }),
    column("Signal", "lead_a", { ...text("lead_a", "shared_variant", "shared_variants"), show: signal("a") }),
    several("study_b") && column("Study", "study_b", text("study_b")),
    column("Gene or trait", "gene", { ...text("gene", "trait_b", "locus_b"), show: link }),
    column("Its signal", "lead_b", { ...text("lead_b"), show: signal("b") }),
    ...hypotheses.map((name) => column(name.toUpperCase(), name, { show: probability, descending: true })),
    column("CLPP", "clpp", { show: probability, descending: true }),
    column("Direction", "direction", { show: directionText }),
    table.note.some(Boolean) && column("Note", "note", { ...text("note"), show: (note) => note ?? "" }),
  ].filter(Boolean);
}

async function showPair(pairs, row) {
  const pair = Object.fromEntries(Object.entries(pairs).map(([name, values]) => [name, values[row]]));
  const paragraph = (text, className = "") => element("p", { className }, text);
  const fact = (name, value) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  const meanings = ["H0: neither", `H1: ${pair.trait_a} only`, `H2: ${pair.trait_b} only`, "H3: different variants", "H4: one variant"];
  const facts = [...meanings.map((name, h) => fact(name, probability(pair[`h${h}`]))), fact("CLPP", probability(pair.clpp)), fact("Variants in common", whole(pair.n_shared))];
  const allele = pair.raising_allele ? `The ${pair.raising_allele} allele of ${pair.shared_variant}` : "The allele that";
  const sentences = [
    pair.shared_variants && `If they share a variant, it is most probably one of: ${pair.shared_variants}.`,
    pair.direction && `${allele} raises ${pair.trait_a}${pair.raising_allele ? " and" : ""} ${pair.direction > 0 ? "raises" : "lowers"} ${pair.trait_b}.`,
    pair.h4 !== null && `H4 is for p12 = ${pair.p12.toExponential(1)}. ` + (pair.p12_half === null ? "No p12 takes it to a half." : `It crosses a half at ${pair.p12_half.toExponential(1)}.`),
  ];
  for (const old of $("#pair").querySelectorAll(".figure")) Plotly.purge(old);
  const view = document.getElementById(`view-${row}`), figure = element("div", { id: "regional", className: "figure" });
  const caption = "Coloured variants are each signal's likely ones. The line marks the most probable shared variant. ";
  $("#pair").replaceChildren(
    element("h2", {}, `Signal ${pair.signal_a} of ${pair.trait_a} at ${pair.locus_a}, and signal ${pair.signal_b} of ${pair.trait_b}`),
    ...(pair.note ? [paragraph(pair.note, "notice")] : []),
    element("dl", { className: "facts" }, ...facts),
    ...sentences.filter(Boolean).map((text) => paragraph(text)),
    ...(view ? [figure, element("p", { className: "caption" }, caption, element("span", { className: "how-to-zoom" }))] : [paragraph("Only the strongest pairs with an answer are drawn.", "caption")]),
  );
  if (view) pairPlot(figure, pair, await unpack(view));
}

function pairPlot(node, pair, view) {
  const hasGenes = view.genes?.name.length > 0, sides = ["a", "b"];
  const placed = sides.every((side) => view[side].variants.position.some((position) => position !== null));
  const xs = sides.map((side) => (placed ? view[side].variants.position.map((p) => p && p / 1e6) : view[side].variants.order));
  const domains = hasGenes ? [[0.64, 1], [0.22, 0.57], [0, 0.2]] : [[0.55, 1], [0, 0.45]];
  const shared = xs[0][view.a.variants.variant_id.indexOf(pair.shared_variant)];
  const title = placed ? `Position on chromosome ${plotText(pair.chromosome_a ?? "")} (Mb)` : "Variant, in the order of the input";
  node.style.height = hasGenes ? "680px" : "560px";

  zoomable(node, xs.flat(), (range) => {
    const layout = { xaxis: axis(title, { range, anchor: hasGenes ? "y3" : "y2", showgrid: false }), annotations: [] };
    const traces = sides.flatMap((side, panel) => {
      const { variant_id: id, position, y, pip } = view[side].variants, x = xs[panel], yaxis = panel ? "y2" : "y";
      const rows = indices(x.length).filter((i) => x[i] >= range[0] && x[i] <= range[1]);
      const hover = (i) => `<b>${plotText(id[i])}</b><br>position ${whole(position[i])}` + (pip[i] === null ? "" : `<br>PIP ${plotText(probability(pip[i]))}`);
      const text = plotText(`${pair[`trait_${side}`]}, signal ${pair[`signal_${side}`]}`);
      layout[panel ? "yaxis2" : "yaxis"] = axis(SCALES[view[side].scale], { domain: domains[panel], rangemode: "tozero", fixedrange: true });
      layout.annotations.push({ text, xref: "paper", yref: "paper", x: 0, y: domains[panel][1], xanchor: "left", yanchor: "bottom", showarrow: false });
      return [
        points(rows.filter((i) => pip[i] === null), x, y, hover, { color: GREY, size: 5 }, { yaxis }),
        points(rows.filter((i) => pip[i] !== null), x, y, hover, signalMarker({ number: panel + 1, hasSet: true }), { yaxis }),
      ];
    });
    if (hasGenes) layout.yaxis3 = { domain: domains[2], range: [GENE_LANES - 0.5, -0.9], visible: false, fixedrange: true };
    layout.shapes = shared === undefined ? [] : [{ type: "line", yref: "paper", x0: shared, x1: shared, y0: domains[1][0], y1: 1, line: { color: MUTED, width: 1, dash: "dot" }, layer: "below" }];
    draw(node, [...traces, ...(hasGenes ? geneTraces(view.genes, range, node.clientWidth - 70) : [])], layout);
  });
}
