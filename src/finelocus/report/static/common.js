// Unpacking, formatting and the look of the figures. Users' text reaches the page only through element() and plotText().

const INK = "#1d2733", MUTED = "#5b6673", GREY = "#b4bcc6", RULE = "#e8ebef", ACCENT = "#0b5fa5";
// Okabe and Ito's palette, with a symbol each so that colour is never the only cue. style.css repeats it as .mark-N.
const SET_COLOURS = ["#d55e00", "#009e73", "#cc79a7", "#0072b2", "#e69f00", "#1d2733"];
const SET_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "star"];
const MARGIN = { l: 52, r: 10, t: 28, b: 44 };
const MAX_POINTS = 3000; // in one panel, before those that overlap are left out
const COLUMNS = 220, LINES = 50; // cells in a panel, each about the size of a point

const TOUCH = matchMedia("(pointer: coarse)").matches; // where a drag must scroll the page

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
  markWideTables();
  document.body.classList.add("ready");
}

// Say so above each table that is wider than its place, now or after a change of size.
const WIDTHS = new ResizeObserver((changes) => {
  for (const box of changes.map(({ target }) => target.closest(".scroll"))) box.classList.toggle("wider", box.scrollWidth > box.clientWidth + 1);
});
function markWideTables() {
  WIDTHS.disconnect();
  for (const node of document.querySelectorAll(".scroll, .scroll > table")) WIDTHS.observe(node);
}

// Paper cannot be clicked open.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const part of closed) part.open = true;
  addEventListener("afterprint", () => closed.forEach((part) => (part.open = false)), { once: true });
});

const GROUPED = new Intl.NumberFormat("en-US");
const whole = (value) => (value === null ? "–" : GROUPED.format(value));
const fixed = (value, digits = 2) => (value === null ? "–" : value.toFixed(digits).replace("-", "−"));
const probability = (p) => (p === null ? "–" : p < 0.001 ? "<0.001" : p > 0.999 ? ">0.999" : p.toFixed(3));

const shortened = (text, most = 24) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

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

// Lines of text at the top of a figure, which a saved copy keeps.
function heading(lines) {
  const place = { xref: "paper", yref: "paper", x: 0, y: 1, xanchor: "left", yanchor: "bottom", align: "left", xshift: -40, yshift: 6 };
  return { text: lines.filter(Boolean).join("<br>"), font: { size: 11, color: MUTED }, showarrow: false, ...place };
}

const colourKey = (colours) => `0 ${colours.map((colour) => `<span style="color:${colour}">██</span>`).join("")} 1`;

function draw(node, traces, layout) {
  const look = {
    font: { family: getComputedStyle(document.body).getPropertyValue("--sans"), size: 12, color: INK },
    margin: MARGIN,
    hovermode: "closest",
    dragmode: node.layout?.dragmode ?? (TOUCH ? false : "zoom"),
    hoverlabel: { bgcolor: "white", bordercolor: GREY, font: { color: INK }, align: "left" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    displayModeBar: TOUCH || "hover",
    modeBarButtons: [node.zooms || !TOUCH ? ["zoom2d", "pan2d", "autoScale2d", "toImage"] : ["toImage"]],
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
