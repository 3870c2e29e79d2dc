// Bring the markup of templates/locus.html to life.

function showLocus(root, data) {
  const { variants, signals, evidence } = data, coloured = signals.filter((signal) => signal.r2), choice = $("#ld-signal");
  choice.append(...coloured.map((signal) => element("option", {}, `${signal.anchor} (signal ${signal.number})`)));
  if (coloured.length) {
    const strengths = coloured.map((signal) => variants.log_p[signal.lead]);
    choice.selectedIndex = strengths.indexOf(largest(strengths));
    choice.parentNode.hidden = false;
  }
  let label = priorLabel(data.spec), underFitted = true;
  const repaint = regionalPlot($("#regional"), data, () => ({ colouring: coloured[choice.selectedIndex], label, underFitted }));
  const table = variantTable($("#variants"), data);
  choice.onchange = repaint;
  for (const chip of root.querySelectorAll("[data-search]")) chip.onclick = () => table.find(chip.dataset.search);
  for (const { number, members } of signals) {
    const others = $(`#others-${number}`);
    others?.append(members.slice(others.dataset.listed).map((i) => variants.variant_id[i]).join(", "));
  }
  if ($("#ld-check")) ldCheckPlot($("#ld-check"), data);
  if (!evidence) return countPlot($("#counts"), data.counts, data.counts, label);

  const asFitted = { pip: [...variants.pip], mcse: [...variants.pip_mcse] };
  priorControl(root, data, ({ pip, mcse }, newLabel, isFitted) => {
    if (isFitted && underFitted) return;
    [label, underFitted] = [newLabel, isFitted];
    const set = (i, ...values) => isDropped(variants, i) || ([variants.pip[i], variants.pip_mcse[i]] = values.map((value) => value ?? null));
    evidence.followed.forEach((i, j) => set(i, pip?.[j], mcse?.[j]));
    for (const i of data.unfollowed) set(i, ...(isFitted ? [asFitted.pip[i], asFitted.mcse[i]] : [null, null]));
    repaint();
    table.refresh();
  });
}

const showView = (root, data) => (data.views ? showJoint(data) : showLocus(root, data));

// Put in root one of the views that a page holds. It may be shown again, so the prior control gets a copy to change.
function openView(root, data) {
  emptied(root).innerHTML = data.html; // escaped by the template
  showView(root, data.views ? data : { ...data, variants: { ...data.variants, pip: [...data.variants.pip], pip_mcse: [...data.variants.pip_mcse] } });
  markWideTables();
}

function emptied(root) {
  for (const figure of root.querySelectorAll(".figure")) Plotly.purge(figure);
  root.replaceChildren();
  root.classList.remove("rough");
  return root;
}

function variantTable(root, { variants, nInput }) {
  const column = (title, name, options) => ({ title, value: (i) => variants[name][i], ...options });
  const known = (name) => variants[name].some((value) => value !== null);
  const alleles = (i) => `${variants.effect_allele[i] ?? "–"} / ${variants.other_allele[i] ?? "–"}`;
  const pip = column("PIP", "pip", { show: (_, i) => pipText(variants, i), descending: true }), sets = variants.credible_set;
  const columns = [
    column("Variant", "variant_id", { text: true, searched: true }),
    pip,
    { title: "Set", value: (i) => sets[i] && `set ${sets[i]}`, order: (i) => sets[i], searched: true },
    known("position") && column("Position", "position", { show: whole, searched: (i) => placeText(variants.chromosome[i], variants.position[i]) }),
    known("effect_allele") && { title: "Effect / other", value: alleles, text: true },
    column("z", "z", { show: (z) => fixed(z), order: (i) => variants.z[i] && Math.abs(variants.z[i]), descending: true }),
    known("expected_z") && column("Expected z", "expected_z", { show: (z) => fixed(z) }),
    column("PIP error", "pip_mcse", { show: (error) => fixed(error, 3), descending: true }),
    column("Status", "status", { text: true, searched: true }),
  ].filter(Boolean);
  const size = variants.row.length, noMatch = size < nInput ? `No match among the ${whole(size)} variants that this page holds` : undefined;
  return pagedTable(root, size, columns, columns.indexOf(pip), { noMatch });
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
