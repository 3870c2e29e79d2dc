// Bring templates/scan.html to life. The address's fragment, as in #locus=NAME, says which locus is open.

const SYMBOL_PIXELS = 10;
const bookmark = (name) => `#locus=${encodeURIComponent(name)}`;
const locusLink = (name) => element("a", { href: bookmark(name) }, name);

async function showScan(data) {
  const { loci, sets } = data, rowOf = new Map(loci.locus.map((name, row) => [name, row]));
  loci.sets = loci.locus.map(() => []);
  sets.locus.forEach((name, i) => loci.sets[rowOf.get(name)]?.push(i));
  lociTable($("#loci"), data);
  genomePlot($("#genome"), data);
  if ($("#locus-doubts")) doubtTable($("#locus-doubts"), loci);
  if ($("#unmapped")) unmappedTable($("#unmapped"), data.unmapped);
  if (data.enrichment) enrichmentPlot($("#enrichment-figure"), data.enrichment);
  if (data.learned) learnedPlot($("#learned"), data.learned);
  let scrolled = 0;

  async function follow() {
    const { hash } = location, name = new URLSearchParams(hash.slice(1).replaceAll("+", "%2B")).get("locus"), open = name !== null;
    const row = rowOf.get(name), packed = document.getElementById(`view-${row}`), view = packed && (await unpack(packed));
    if (hash !== location.hash) return;
    if (!$("#scan").hidden) scrolled = scrollY;
    $("#scan").hidden = open;
    $("#opened").hidden = !open;
    $("#locus-name").textContent = name;
    if (view) openView($("#locus"), view);
    else emptied($("#locus")).append(...(open ? briefView(data, row) : []));
    if (!open) for (const figure of document.querySelectorAll("#scan .figure")) Plotly.Plots.resize(figure);
    scrollTo(0, open ? 0 : scrolled);
  }
  addEventListener("hashchange", follow);
  await follow();
}

function lociTable(root, { loci, sets }) {
  const column = (title, name, options) => ({ title, value: (i) => loci[name][i], ...options });
  const figure = (title, name, show) => column(title, name, { show, descending: true });
  const state = (i) => (loci.converged[i] === false ? "not converged" : loci.status[i] === "ok" && loci.warnings[i] ? "doubts" : loci.status[i]);
  const verdict = (text) => element("span", { className: ["ok", "pass", null].includes(text) ? "" : "warn" }, text ?? "–");
  const lead = (id) => element("span", { title: id ?? "" }, shortened(id ?? "–"));
  const variants = (i) => [loci.lead[i], ...loci.sets[i].map((set) => sets.members[set]?.replaceAll(",", "\n"))].join("\n");
  const columns = [
    column("Locus", "locus", { show: locusLink, order: (i) => i, text: true, searched: true }),
    loci.trait.some((trait, i) => trait && !loci.locus[i].startsWith(trait)) && column("Trait", "trait", { text: true, searched: true }),
    column("Lead", "lead", { show: lead, text: true, searched: variants }),
    figure("−log₁₀ p", "log_p", (value) => fixed(value, 1)),
    figure("Variants", "n_used", whole),
    figure("Expected causal", "expected_count", (value) => fixed(value, 1)),
    figure("Sets", "n_credible_sets", whole),
    figure("Top PIP", "max_pip", probability),
    column("LD check", "ld_check", { show: verdict, searched: true }),
    { title: "Status", value: state, show: verdict, searched: true },
  ].filter(Boolean);
  function spans(i, text) {
    const [, chromosome, position] = text.match(/^(?:chr)?(\w+):(\d+)$/) ?? [];
    return chromosome === loci.chromosome[i]?.toLowerCase() && loci.start[i] <= position && position <= loci.end[i];
  }
  pagedTable(root, loci.locus.length, columns, 0, { matches: spans });
}

// Loci that failed come first, then those whose LD did, and those that were skipped last.
function doubtTable(root, loci) {
  const words = (i) => [loci.reason[i] && `Not fitted: ${loci.reason[i]}`, loci.warnings[i]].filter(Boolean).join(" ");
  const rank = (i) => (loci.status[i] === "failed" ? 0 : loci.ld_check[i] === "fail" ? 1 : loci.status[i] === "ok" ? 2 : 3);
  const rows = indices(loci.locus.length).filter(words);
  pagedTable(root, rows.length, [
    { title: "Locus", value: (j) => loci.locus[rows[j]], show: locusLink, order: (j) => rows[j], text: true, searched: true },
    { title: "What is in doubt", value: (j) => words(rows[j]), order: (j) => rank(rows[j]), text: true, searched: true },
  ], 1);
}

function unmappedTable(root, { variant_id: id, chromosome, position, trait, z, reason }) {
  const place = (i) => (position[i] === null ? null : `${chromosome[i]}:${whole(position[i])}`);
  pagedTable(root, id.length, [
    { title: "Variant", value: (i) => id[i], text: true, searched: true },
    { title: "z", value: (i) => z[i], show: (value) => fixed(value, 1), order: (i) => Math.abs(z[i]), descending: true },
    { title: "Position", value: place, order: (i) => position[i], searched: (i) => placeText(chromosome[i], position[i]) },
    trait.some(Boolean) && { title: "Trait", value: (i) => trait[i], text: true, searched: true },
    { title: "Reason", value: (i) => reason[i], text: true, searched: true },
  ].filter(Boolean), 1);
}

// For a locus without a view: why it has no fit, or what it found.
function briefView({ loci, sets }, row) {
  const paragraph = (text, className = "") => element("p", { className }, text);
  if (row === undefined) return [paragraph("This scan has no locus of that name.", "notice")];
  if (loci.status[row] !== "ok") return [paragraph(`This locus has no fit (${loci.status[row]}). ${loci.reason[row] ?? ""}`, "notice")];
  const about = (i) =>
    `Set ${sets.credible_set[i]} is led by ${sets.lead[i]}: size ${whole(sets.size[i])}, ` +
    `coverage ${probability(sets.coverage[i])}, purity ${fixed(sets.min_abs_r[i])}. Members: ${sets.members[i]?.replaceAll(",", ", ")}.`;
  const count = loci.n_credible_sets[row], warnings = loci.warnings[row], found = count || loci.n_signals[row];
  return [
    paragraph(found ? `${count || "No"} credible set${count > 1 ? "s" : ""}.` : "No signal was found.", "headline"),
    paragraph(
      `Of its ${whole(loci.n_used[row])} variants, the strongest is ${loci.lead[row]} (−log₁₀ p = ${fixed(loci.log_p[row], 1)}). ` +
      `The largest PIP is ${probability(loci.max_pip[row])}, and the expected number of causal variants ${fixed(loci.expected_count[row], 1)}.`,
    ),
    ...loci.sets[row].map((i) => paragraph(about(i))),
    ...(warnings ? [paragraph(`Warnings: ${warnings}`, "notice")] : []),
    paragraph(found ? "This page has no room for the figures of every locus." : "In a large scan, only loci with a signal have figures.", "caption"),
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
  const unfitted = loci.status.map((status) => status !== "ok"), hasStrip = unfitted.includes(true);
  const layout = chromosomeLayout(chromosome, position), y = [...overview.neg_log10_p, ...loci.log_p.map((value, i) => (unfitted[i] ? 0 : value))];
  const x = position.map((p, i) => (p === null || chromosome[i] === null ? null : (layout.get(chromosome[i]).offset + p) / 1e6));
  const names = [...layout.keys()].map(plotText), ticks = { tickvals: [...layout.values()].map((c) => c.middle / 1e6), ticktext: names, tickangle: 0 };
  const top = Math.max(largest(y), significant ?? 1);
  const kind = (i) => (unfitted[i - size] ? "unfitted" : loci.n_credible_sets[i - size] ? "set" : "none");
  const hover = (i) => {
    const row = i - size, about = unfitted[row] ? loci.status[row] : `lead ${plotText(loci.lead[row] ?? "–")}<br>sets: ${whole(loci.n_credible_sets[row])}`;
    return `<b>${plotText(loci.locus[row])}</b><br>${about}`;
  };

  zoomable(node, x, (range, rows) => {
    const panel = [range[1] - range[0], top], background = thinned(rows.filter((i) => i < size), x, y, panel);
    const shade = (color, odd) => points(background.filter((i) => layout.get(chromosome[i]).order % 2 === odd), x, y, () => "", { color, size: 5 }, { hoverinfo: "skip" });
    const [withSet, withNone, withoutFit] = ["set", "none", "unfitted"].map((k) => thinned(rows.filter((i) => i >= size && kind(i) === k), x, y, panel, 1000));
    // A symbol that touched one with a set would take its clicks. It appears when a zoom parts them.
    const [dx, dy] = [(SYMBOL_PIXELS * panel[0]) / (node.clientWidth - 70 > 0 ? node.clientWidth - 70 : 900), (SYMBOL_PIXELS * top) / 180];
    const apart = withNone.filter((i) => !withSet.some((j) => Math.abs(x[i] - x[j]) < dx && Math.abs(y[i] - y[j]) < dy));
    const marks = (own, name, marker, options) => points(own, x, y, hover, { ...marker, size: 9 }, { name, showlegend: true, customdata: own.map((i) => i - size), ...options });
    const traces = [
      shade(GREY, 0),
      shade("#6f93b5", 1),
      marks(withSet, "With a set", signalMarker({ number: 1, hasSet: true })),
      marks(apart, "No set", { symbol: "circle-open", color: INK }),
      marks(withoutFit, "Not fitted", { symbol: "x", color: INK }, { yaxis: "y2" }),
    ];
    draw(node, hasStrip ? traces : traces.slice(0, -1), {
      xaxis: axis(names.length === 1 ? `Position on chromosome ${names[0]} (Mb)` : "Chromosome", { range, showgrid: false, ...(names.length > 1 && ticks) }),
      yaxis: axis("−log<sub>10</sub> <i>p</i>", { range: [-0.03 * top, 1.08 * top], domain: [0, hasStrip ? 0.9 : 1], fixedrange: true }),
      ...(hasStrip && { yaxis2: { domain: [0.92, 1], range: [-1, 1], tickvals: [0], ticktext: ["no fit"], zeroline: false, gridcolor: RULE, fixedrange: true } }),
      shapes: significant ? [significanceLine(significant)] : [],
      margin: { ...MARGIN, t: TOUCH ? 56 : 28 },
    });
  });
  node.on("plotly_click", (click) => (location.hash = bookmark(loci.locus[click.points[0].customdata])));
}

function enrichmentPlot(node, { annotation, log_enrichment: value, se }) {
  const clearest = indices(se.length).sort((a, b) => Math.abs(value[b]) / se[b] - Math.abs(value[a]) / se[a]).slice(0, 30);
  const rows = clearest.sort((a, b) => value[a] - value[b]), y = indices(rows.length);
  const marker = { size: 8, color: rows.map((i) => (Math.abs(value[i]) > 1.96 * se[i] ? ACCENT : GREY)) };
  const whiskers = { array: rows.map((i) => 1.96 * se[i]), color: MUTED, thickness: 1, width: 0 };
  const text = rows.map((i) => `${plotText(annotation[i])}<br>× ${fixed(Math.exp(value[i]))}`);
  const ticktext = rows.map((i) => plotText(shortened(annotation[i], node.clientWidth < 600 ? 20 : 44)));
  draw(node, [{ type: "scatter", mode: "markers", x: rows.map((i) => value[i]), y, marker, error_x: whiskers, text, hoverinfo: "text", showlegend: false }], {
    xaxis: axis("Log enrichment", { zeroline: true, zerolinecolor: INK, rangemode: "tozero", fixedrange: true }),
    yaxis: axis("", { tickvals: y, ticktext, range: [-1, y.length], automargin: true, zeroline: false, fixedrange: true }),
  });
}

function learnedPlot(node, { k, prior, learned, learned_se: error }) {
  const bars = (name, y, color) => ({ type: "bar", name, x: k, y, marker: { color } });
  const whiskers = { array: learned.map((p, i) => Math.min(error[i], 1 - p)), arrayminus: learned.map((p, i) => Math.min(error[i], p)) };
  draw(node, [bars("As fitted", prior, GREY), { ...bars("Learned", learned, ACCENT), error_y: { ...whiskers, color: INK, thickness: 1 } }], {
    xaxis: axis("Number of causal variants", { dtick: 1, showgrid: false, fixedrange: true }),
    yaxis: axis("Probability", { rangemode: "tozero", fixedrange: true }),
  });
}
