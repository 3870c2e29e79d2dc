// The control for the count prior, with the figure and the table beside it.

const PRIOR_MEANS = [0.01, 0.015, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10];

// Calls changed(result, label, isFitted) with what reweight() gives for each new prior, and words for that prior.
function priorControl(root, { evidence, signals, variants, spec: fittedSpec }, changed) {
  const [family, slider, typed, status] = ["family", "slider", "spec", "status"].map((name) => $(`#prior-${name}`));
  const fitted = reweight(evidence, fittedSpec), banner = $("#other-prior");
  fitted.pip = evidence.followed.map((i) => variants.pip[i]); // as the tables have them
  fitted.mcse = evidence.followed.map((i) => variants.pip_mcse[i]);
  const stops = () => (family.value === "fixed" ? indices(fitted.counts.length) : PRIOR_MEANS);
  const specAt = (stop) => `${family.value}:${stops()[stop]}`;

  function layOutSlider(value) {
    const values = stops(), gaps = values.map((stop) => Math.abs(stop - value));
    slider.max = values.length - 1;
    slider.value = gaps.indexOf(smallest(gaps));
    slider.parentNode.style.setProperty("--stops", values.length);
    const stop = (_, i) => element("span", { className: reweight(evidence, specAt(i)).doubt ? "unsupported" : "" });
    const labelled = (v) => (family.value === "fixed" ? v % Math.ceil(values.length / 12) === 0 : [0.01, 0.1, 0.3, 1, 2, 5, 10].includes(v));
    $("#prior-support").replaceChildren(...values.map(stop));
    $("#prior-ticks").replaceChildren(...values.map((v) => element("span", {}, labelled(v) ? v : "")));
  }

  function apply(spec) {
    const isFitted = spec === fittedSpec, result = isFitted ? fitted : reweight(evidence, spec);
    const doubt = isFitted ? null : result?.doubt;
    status.className = !result || doubt ? "warn" : "";
    if (!result) {
      status.textContent = "Write poisson:2, geometric:1, binomial:0.001, beta-binomial:1,1000, fixed:2, or probabilities from 0 that sum to 1, such as 0.2,0.5,0.3.";
      return;
    }
    const command = element("code", {}, `${evidence.command} --count-prior ${spec}`);
    if (isFitted) status.replaceChildren("This is the fitted prior. The slider sets the prior mean; hatching marks where the samples no longer support it.");
    else if (doubt) status.replaceChildren(`The samples do not support this prior: ${doubt}. To sample more, run `, command);
    else status.replaceChildren("The samples support this prior. For its credible sets and files, run ", command);
    root.classList.toggle("rough", Boolean(doubt));
    banner.hidden = isFitted;
    banner.firstChild.textContent = `PIPs are ${!result.counts ? "not known" : doubt ? "only rough" : "shown"} under ${spec}.`;
    const label = priorLabel(spec) + (isFitted ? "" : doubt ? " (not supported by the samples)" : " (not the fitted one)");
    countPlot($("#counts"), result, fitted, label);
    liveTable($("#live-table tbody"), [fitted, result], signals, variants, evidence.followed);
    changed(result, label, isFitted);
  }

  function follow(spec) {
    const [name, value] = spec.split(":"), slides = [...family.options].some((option) => option.value === name);
    if (slides) family.value = name;
    layOutSlider(slides ? Number(value) : 1);
    apply(spec);
  }

  slider.oninput = () => apply((typed.value = specAt(slider.value)));
  family.onchange = () => follow((typed.value = `${family.value}:${family.value === "fixed" ? fitted.counts.indexOf(largest(fitted.counts)) : 1}`));
  typed.oninput = () => follow(typed.value.trim());
  banner.querySelector("button").onclick = () => follow((typed.value = fittedSpec));
  follow((typed.value = fittedSpec));
}

const priorLabel = (spec) => (spec === null ? "One study's part of a joint fit" : `Count prior ${plotText(shortened(spec, 40))}`);

function countPlot(node, { prior = [], counts = [] }, fitted, label) {
  const last = Math.max(3, ...[prior, counts, fitted.counts].map((mass) => mass.findLastIndex((p) => p > 0.005) + 1));
  const bars = (name, mass, color) => {
    const y = mass.slice(0, last + 1), hovertext = y.map((p, k) => `${name} of ${k}: ${plotText(probability(p))}`);
    return { type: "bar", name, x: indices(y.length), y, hovertext, hoverinfo: "text", marker: { color } };
  };
  draw(node, [bars("Prior", prior, GREY), bars("Posterior", counts, ACCENT)], {
    xaxis: axis("Number of causal variants", { dtick: Math.ceil(last / 12), showgrid: false, fixedrange: true }),
    yaxis: axis("Probability", { range: [0, 1], fixedrange: true }),
    annotations: [{ ...heading([label]), yshift: 28 }],
    margin: { ...MARGIN, t: 56 },
  });
}

function liveTable(body, results, signals, variants, followed) {
  const row = (label, cell, className = "") => {
    const cells = results.map((result) => element("td", {}, result.counts ? cell(result) : "–"));
    return element("tr", { className }, element("td", { className: "text" }, ...label), ...cells);
  };
  const signalRows = ({ number, lead, byCount }) => [
    row([element("span", { className: `mark mark-${(number - 1) % 6}` }), `Signal ${number} exists`], (r) => probability(dot(r.counts, byCount))),
    row([`PIP of ${variants.variant_id[lead]}`], (r) => probability(r.pip[followed.indexOf(lead)] ?? 0), "minor"),
  ];
  body.replaceChildren(
    row(["Expected causal variants"], (r) => fixed(dot(r.counts, indices(r.counts.length)))),
    row(["At least one"], (r) => probability(1 - r.counts[0])),
    ...signals.flatMap(signalRows),
  );
}
