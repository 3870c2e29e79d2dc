// Unpacking, formatting and the look of the figures. Users' text reaches the page only through element() and plotText().

const INK = "#1d2733", MUTED = "#5b6673", GREY = "#b4bcc6", RULE = "#e8ebef", ACCENT = "#0b5fa5";
// Okabe and Ito's palette, with a symbol each so that colour is never the only cue. style.css repeats it as .mark-N.
const SET_COLOURS = ["#d55e00", "#009e73", "#cc79a7", "#0072b2", "#e69f00", "#1d2733"];
const SET_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "star"];
const MAX_POINTS = 3000; // in one panel, before those that overlap are left out
const COLUMNS = 220, LINES = 50; // cells in a panel, each about the size of a point

const $ = (selector) => document.querySelector(selector);
const indices = (length) => Array.from({ length }, (_, i) => i);
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const largest = (values) => values.reduce((a, b) => (b !== null && b > a ? b : a), -Infinity);
const smallest = (values) => values.reduce((a, b) => (b !== null && b < a ? b : a), Infinity);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

async function unpack(node) {
  const text = atob(node.textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function start(show) {
  await show(await unpack($("#data")));
  document.body.classList.add("ready");
}

const GROUPED = new Intl.NumberFormat("en-US");
const whole = (value) => (value === null ? "–" : GROUPED.format(value));
const fixed = (value, digits = 2) => (value === null ? "–" : value.toFixed(digits).replace("-", "−"));
const probability = (p) => (p === null ? "–" : p < 0.001 ? "<0.001" : p > 0.999 ? ">0.999" : p.toFixed(3));

// Plotly reads its labels as a kind of HTML.
const plotText = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function axis(title, options = {}) {
  const look = { gridcolor: RULE, linecolor: GREY, showline: true, zeroline: false, ticks: "outside", tickcolor: GREY };
  return { title: { text: title, standoff: 8 }, automargin: true, ...look, ...options };
}

function points(rows, x, y, hover, marker, options = {}) {
  const values = { x: rows.map((i) => x[i]), y: rows.map((i) => y[i]), hovertext: rows.map(hover) };
  return { type: "scatter", mode: "markers", hoverinfo: "text", showlegend: false, marker, ...values, ...options };
}

function draw(node, traces, layout) {
  const look = {
    font: { family: getComputedStyle(document.body).getPropertyValue("--sans"), size: 12, color: INK },
    margin: { l: 52, r: 10, t: 28, b: 44 },
    hovermode: "closest",
    hoverlabel: { bgcolor: "white", bordercolor: GREY, font: { color: INK }, align: "left" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]],
    toImageButtonOptions: { format: "svg", filename: node.id },
  };
  return Plotly.react(node, traces, { ...look, ...layout }, config);
}

// The rows that can be drawn: all of them if they are few, or else one per cell of a panel that spans so much of x and y.
function thinned(rows, x, y, [width, height], limit = MAX_POINTS) {
  rows = rows.filter((i) => x[i] !== null && y[i] !== null);
  if (rows.length <= limit) return rows;
  const firsts = new Map();
  for (const i of rows) {
    const cell = Math.round((x[i] / width) * COLUMNS) * 1e4 + Math.round((y[i] / height) * LINES);
    if (!firsts.has(cell)) firsts.set(cell, i);
  }
  return [...firsts.values()];
}
