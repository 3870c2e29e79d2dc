// Bring templates/joint.html to life.

function showJoint({ names, views }) {
  const buttons = [...document.querySelectorAll("#study-choice button")];
  function choose(chosen) {
    for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
    openView($("#study"), views[chosen.value]);
  }
  for (const button of buttons) button.onclick = () => choose(button);
  studiesPlot($("#studies"), names, names.map((_, study) => views[study]), priorLabel(views[names.length].spec));
  choose(buttons[0]);
}

// A panel per study, on one axis.
function studiesPlot(node, names, views, label) {
  const places = views.map((view) => placement(view.variants)), share = 1 / names.length;
  node.style.height = `${110 + 170 * names.length}px`;

  zoomable(node, places.flatMap(({ x }) => [smallest(x), largest(x)]), (range) => {
    const key = heading([label, `${colourKey(LD_COLOURS.slice(1))}  PIP of a credible set's member`]);
    const layout = { annotations: [key], shapes: [], margin: { ...MARGIN, t: TOUCH ? 68 : 44 }, xaxis: axis(places[0].title, { range, anchor: `y${names.length}`, showgrid: false }) };
    const traces = views.flatMap(({ variants, significant }, study) => {
      const { x } = places[study], y = variants.log_p, top = Math.max(largest(y), significant), suffix = study ? study + 1 : "";
      const rows = indices(x.length).filter((i) => x[i] >= range[0] && x[i] <= range[1]), yaxis = `y${suffix}`;
      const hover = (i) => describeVariant(variants, i), ceiling = 1 - (study + 0.14) * share;
      const inSets = rows.filter((i) => variants.credible_set[i]).sort((i, j) => variants.pip[i] - variants.pip[j]);
      const pips = inSets.map((i) => variants.pip[i]), scale = { colorscale: [[0, LD_COLOURS[1]], [1, LD_COLOURS[4]]], cmin: 0, cmax: 1 };
      layout[`yaxis${suffix}`] = axis("−log<sub>10</sub> <i>p</i>", { domain: [Math.max(ceiling - 0.82 * share, 0), ceiling], range: [-0.03 * top, 1.12 * top], fixedrange: true });
      layout.annotations.push({ text: `<b>${plotText(names[study])}</b>`, xref: "paper", yref: "paper", x: 0, y: ceiling, xanchor: "left", yanchor: "bottom", showarrow: false });
      layout.shapes.push(significanceLine(significant, yaxis));
      return [
        points(thinned(rows, x, y, [range[1] - range[0], 2 * top], 1000), x, y, hover, { color: GREY, size: 5 }, { yaxis }),
        points(inSets, x, y, hover, { color: pips, size: pips.map((pip) => 8 + 6 * pip), opacity: 1, ...scale }, { yaxis }),
      ];
    });
    draw(node, traces, layout);
  });
}
