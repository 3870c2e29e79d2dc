// Association, PIP and genes along the chromosome.

const LD_COLOURS = ["#b4bcc6", "#86c5e3", "#4a9bd0", "#2268ae", "#0c2a63"]; // r² in fifths, light to dark
const GENE_LANES = 5;
const LETTER_PIXELS = 6.5;

// Megabases, or the order of the input where most variants have no position.
function placement({ position, chromosome, row }) {
  const named = new Set(chromosome.filter((name) => name !== null));
  if (2 * position.filter((p) => p !== null).length < row.length || named.size > 1) {
    return { x: row, title: "Variant, in the order of the input" };
  }
  const title = named.size ? `Position on chromosome ${plotText([...named][0])} (Mb)` : "Position (Mb)";
  return { x: position.map((p) => (p === null ? null : p / 1e6)), title };
}

const isDropped = (variants, i) => variants.status[i].startsWith("dropped");
const pipText = (variants, i) => (isDropped(variants, i) ? "not assessed" : probability(variants.pip[i]));

function describeVariant(variants, i) {
  const place = variants.position[i] === null ? "" : `<br>position ${whole(variants.position[i])}`;
  const status = variants.status[i] === "ok" ? "" : `<br>${plotText(variants.status[i])}`;
  const numbers = `z = ${fixed(variants.z[i])}, PIP ${plotText(pipText(variants, i))}`;
  return `<b>${plotText(variants.variant_id[i])}</b>${place}<br>${numbers}${status}`;
}

// Call paint(range) now and after each zoom, so that it can draw the points in view. Returns a function to repaint.
function zoomable(node, x, paint) {
  const high = Math.max(largest(x), 0), low = Math.min(smallest(x), high), margin = 0.015 * (high - low) || 0.5, full = [low - margin, high + margin];
  let range = full;
  const repaint = () => paint([...range], indices(x.length).filter((i) => x[i] !== null && x[i] >= range[0] && x[i] <= range[1]));
  node.zooms = true;
  repaint();
  node.on("plotly_relayout", (change) => {
    if ("dragmode" in change) return;
    if (change["xaxis.autorange"]) range = full;
    else if ("xaxis.range[0]" in change) range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (TOUCH) node.layout.dragmode = false; // a button lends the figure one drag, and then the page scrolls again
    repaint();
  });
  return repaint;
}

function significanceLine(y, yref = "y") {
  return { type: "line", xref: "paper", yref, x0: 0, x1: 1, y0: y, y1: y, line: { color: MUTED, width: 1, dash: "dot" }, layer: "below" };
}

function signalMarker({ number, hasSet }) {
  const color = SET_COLOURS[(number - 1) % 6], symbol = SET_SYMBOLS[(number - 1) % 6];
  return hasSet ? { color, symbol, size: 9, line: { color: "white", width: 0.6 } } : { color, symbol: `${symbol}-open`, size: 7 };
}

function regionalPlot(node, { variants, signals, genes, truth, known, significant }, settings) {
  const { x, title } = placement(variants), hasGenes = genes?.name.length > 0;
  const dropped = (i) => isDropped(variants, i), top = Math.max(largest(variants.log_p), significant);
  const domains = hasGenes ? [[0.63, 1], [0.26, 0.55], [0, 0.24]] : [[0.49, 1], [0, 0.39]];
  node.style.height = hasGenes ? "660px" : "540px";

  return zoomable(node, x, (range, rows) => {
    const { colouring, label, underFitted } = settings(), r2 = colouring?.r2, used = rows.filter((i) => !dropped(i)), inView = new Set(rows);
    const width = range[1] - range[0], shown = (signal) => signal.members.filter((i) => inView.has(i)).reverse();
    const hover = (i) => describeVariant(variants, i) + (r2 && !dropped(i) ? `<br>r² = ${fixed(r2[i] / 100)}` : "");
    const above = (chosen, marker, options) => points(thinned(chosen, x, variants.log_p, [width, top]), x, variants.log_p, hover, marker, options);
    const below = (chosen, marker, options) => points(thinned(chosen, x, variants.pip, [width, 1], 500), x, variants.pip, hover, marker, { yaxis: "y2", ...options });
    const fifth = (i) => (r2 ? Math.min(Math.floor(r2[i] / 20), 4) : 0), members = new Set(signals.flatMap((s) => s.members));
    const ring = { symbol: "circle-open", size: 17, color: INK };
    const traces = [
      above(rows.filter((i) => dropped(i) && !known.includes(i)), { symbol: "x-thin-open", size: 6, color: MUTED }, { name: "Not assessed", showlegend: true, legendrank: 2000 }),
      ...signals.filter((s) => s.hasSet).map((s) => above(shown(s), { ...signalMarker({ number: s.number }), size: 11 })),
      ...LD_COLOURS.map((color, bin) => above(used.filter((i) => fifth(i) === bin), { color, size: bin ? 7 : 5 })),
      below(used.filter((i) => !members.has(i)), { color: GREY, size: 5 }),
      ...signals.map((signal) => {
        const name = `${signal.hasSet ? "Set" : "Signal"} ${signal.number}`;
        return below(shown(signal), signalMarker(signal), { name, showlegend: true });
      }),
      above(known.filter((i) => inView.has(i)), { symbol: "hexagram", size: 13, color: INK }, { name: "Conditioned on", showlegend: true }),
      above(truth, ring, { name: "Truly causal", showlegend: true }),
      below(truth, ring),
      ...(hasGenes ? geneTraces(genes, range, node.clientWidth - 70) : []),
    ];
    const lines = [
      label + (underFitted || !signals.length ? "" : "; sets as fitted"),
      known.length > 0 && `PIPs are conditioned on ${plotText(shortened(known.map((i) => variants.variant_id[i]).join(", "), 60))}`,
      r2 && `${colourKey(LD_COLOURS)}  r² with ${plotText(colouring.anchor)}`,
    ].filter(Boolean);
    draw(node, traces, {
      margin: { ...MARGIN, t: 14 + 15 * lines.length + (TOUCH ? 24 : 0) },
      xaxis: axis(title, { range, anchor: hasGenes ? "y3" : "y2", showgrid: false }),
      yaxis: axis("−log<sub>10</sub> <i>p</i>", { domain: domains[0], range: [-0.03 * top, 1.1 * top], fixedrange: true }),
      yaxis2: axis("PIP", { domain: domains[1], range: [-0.05, 1.12], tickvals: [0, 0.25, 0.5, 0.75, 1], fixedrange: true }),
      ...(hasGenes && { yaxis3: { domain: domains[2], range: [GENE_LANES - 0.5, -0.9], visible: false, fixedrange: true } }),
      shapes: [significanceLine(significant)],
      legend: { orientation: "h", x: 0, y: domains[1][1], yanchor: "bottom", itemclick: false, itemdoubleclick: false },
      annotations: [heading(lines), ...leadLabels(signals.filter((s) => s.hasSet && inView.has(s.lead) && variants.pip[s.lead] !== null), variants, x, range, node.clientWidth)],
    });
  });
}

// Name each lead beside its PIP, unless that would cover another name.
function leadLabels(signals, variants, x, [low, high], pixels) {
  const labels = [];
  for (const { lead } of signals) {
    const name = shortened(variants.variant_id[lead]), y = variants.pip[lead];
    const width = ((name.length * LETTER_PIXELS + 14) / pixels) * (high - low), left = x[lead] + 1.3 * width > high;
    const from = left ? x[lead] - width : x[lead], to = from + width;
    if (labels.some((other) => other.from < to && from < other.to && Math.abs(other.label.y - y) < 0.1)) continue;
    const side = { xanchor: left ? "right" : "left", xshift: left ? -9 : 9, yshift: y < 0.15 ? 12 : 0, showarrow: false };
    labels.push({ from, to, label: { x: x[lead], y, yref: "y2", text: plotText(name), font: { size: 11 }, ...side } });
  }
  return labels.map(({ label }) => label);
}

// Genes in lanes, protein-coding ones first. Those that find no room wait for a closer zoom.
function geneTraces(genes, [low, high], pixels) {
  const lanes = indices(GENE_LANES).map(() => []), bars = { x: [], y: [] }, names = { x: [], y: [], text: [], hovertext: [] };
  for (const g of indices(genes.name.length).sort((a, b) => genes.coding[b] - genes.coding[a])) {
    const start = Math.max(genes.start[g] / 1e6, low), end = Math.min(genes.end[g] / 1e6, high);
    if (start > end) continue;
    const label = (genes.strand[g] === "-" ? "←" : "") + genes.name[g] + (genes.strand[g] === "+" ? "→" : "");
    const half = (((label.length + 1) * LETTER_PIXELS) / pixels / 2) * (high - low);
    const middle = Math.min(Math.max((start + end) / 2, low + half), high - half);
    const from = Math.min(start, middle - half), to = Math.max(end, middle + half);
    const lane = lanes.findIndex((taken) => taken.every(([a, b]) => b < from || a > to));
    if (lane < 0) continue;
    lanes[lane].push([from, to]);
    bars.x.push(start, Math.max(end, start + (high - low) / pixels), null);
    bars.y.push(lane, lane, null);
    names.x.push(middle);
    names.y.push(lane - 0.42);
    names.text.push(plotText(label));
    names.hovertext.push(`<i>${plotText(genes.name[g])}</i><br>${whole(genes.start[g])}–${whole(genes.end[g])}`);
  }
  const shared = { type: "scatter", yaxis: "y3", showlegend: false };
  return [
    { ...shared, ...bars, mode: "lines", line: { color: MUTED, width: 3 }, hoverinfo: "skip" },
    { ...shared, ...names, mode: "text", textfont: { size: 10, style: "italic" }, hoverinfo: "text" },
  ];
}
