// Bring the markup of templates/locus.html to life.

function showLocus(root, data) {
  const { variants, signals, evidence } = data, coloured = signals.filter((signal) => signal.r2), choice = $("#ld-signal");
  choice.append(...coloured.map((signal) => element("option", {}, `${signal.anchor} (signal ${signal.number})`)));
  if (coloured.length) {
    const strengths = coloured.map((signal) => variants.log_p[signal.lead]);
    choice.selectedIndex = strengths.indexOf(largest(strengths));
    choice.parentNode.hidden = false;
    $("#ld-key").append("0", ...LD_COLOURS.map((colour) => element("i", { style: `background: ${colour}` })), "1");
  }
  const repaint = regionalPlot($("#regional"), data, () => coloured[choice.selectedIndex]);
  const table = variantTable($("#variants"), variants);
  choice.onchange = repaint;
  for (const chip of root.querySelectorAll("[data-search]")) chip.onclick = () => table.find(chip.dataset.search);
  if ($("#ld-check")) ldCheckPlot($("#ld-check"), data);
  if (!evidence) return countPlot($("#counts"), data.counts, data.counts);

  let first = true;
  priorControl(root, data, ({ pip, mcse }) => {
    if (first) return void (first = false); // the fitted prior is on show already
    evidence.followed.forEach((i, j) => ([variants.pip[i], variants.pip_mcse[i]] = [pip?.[j] ?? null, mcse?.[j] ?? null]));
    repaint();
    table.refresh();
  });
}

// Show in #locus one of the views that a page holds packed.
async function openView(key) {
  const data = await unpack(document.getElementById(`view-${key}`)), root = emptiedView();
  root.innerHTML = data.html; // escaped by the template
  showLocus(root, data);
}

function emptiedView() {
  const root = $("#locus");
  for (const figure of root.querySelectorAll(".figure")) Plotly.purge(figure);
  root.replaceChildren();
  root.classList.remove("rough");
  return root;
}

function variantTable(root, variants) {
  const column = (title, name, options) => ({ title, value: (i) => variants[name][i], ...options });
  const known = (name) => variants[name].some((value) => value !== null);
  const alleles = (i) => `${variants.effect_allele[i] ?? "–"} / ${variants.other_allele[i] ?? "–"}`;
  const pip = column("PIP", "pip", { show: probability, descending: true }), sets = variants.credible_set;
  const columns = [
    column("Variant", "variant_id", { text: true, searched: true }),
    pip,
    { title: "Set", value: (i) => sets[i] && `set ${sets[i]}`, order: (i) => sets[i], searched: true },
    known("position") && column("Position", "position", { show: whole, searched: true }),
    known("effect_allele") && { title: "Effect / other", value: alleles, text: true },
    column("z", "z", { show: (z) => fixed(z), order: (i) => variants.z[i] && Math.abs(variants.z[i]), descending: true }),
    known("expected_z") && column("Expected z", "expected_z", { show: (z) => fixed(z) }),
    column("PIP error", "pip_mcse", { show: (error) => fixed(error, 3), descending: true }),
    column("Status", "status", { text: true, searched: true }),
  ].filter(Boolean);
  return pagedTable(root, variants.row.length, columns, columns.indexOf(pip));
}

function ldCheckPlot(node, { variants, flagged }) {
  const { z, expected_z: expected } = variants, span = 2 * largest(z.map(Math.abs));
  const rows = thinned(indices(z.length), expected, z, [3 * span, span / 2], 1000);
  const hover = (i) => `${describeVariant(variants, i)}<br>expected z = ${fixed(expected[i])}`;
  const ends = [smallest(rows.map((i) => expected[i])), largest(rows.map((i) => expected[i]))];
  const traces = [
    { type: "scatter", mode: "lines", x: ends, y: ends, line: { color: GREY, width: 1 }, hoverinfo: "skip", showlegend: false },
    points(rows, expected, z, hover, { color: ACCENT, size: 4, opacity: 0.45 }),
    points(flagged, expected, z, hover, { color: SET_COLOURS[0], symbol: "x", size: 9 }, { name: "Repaired", showlegend: true }),
  ];
  draw(node, traces, { xaxis: axis("Expected z"), yaxis: axis("Observed z") });
}
