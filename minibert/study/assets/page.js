"use strict";
// Users' text reaches the page only through textContent and fillText, never as HTML.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { tokens, layers, heads } = data;
const count = tokens.length;
const bytes = atob(data.weights);
const chosen = { head: 0, token: null }; // head counts through all the layers
const LABEL = 72; // pixels for a token's name
const SPAN = 110; // pixels that the lines cross
// Pixels per token: as many as let both views stand side by side, but enough to read.
const ROW = Math.max(11, Math.min(32, Math.floor(($("views").clientWidth - 3 * LABEL - SPAN - 16) / count)));

// The square root of an attention weight, which is what is stored, and what shades look even in.
function shade(head, from, to) {
  const index = (head * count + from) * count + to;
  if (data.bits === 8) return bytes.charCodeAt(index) / 255;
  return ((bytes.charCodeAt(index >> 1) >> (index % 2 ? 0 : 4)) & 15) / 15;
}
const weight = (from, to) => shade(chosen.head, from, to) ** 2;
const percent = (share) => `${Math.round(share * 100)}%`;
const style = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const tint = (strength, name = "--accent") => `rgb(var(${name}) / ${0.65 * strength})`;

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// A group of buttons is one stop for Tab, and the arrow keys move within it.
function arrowKeys(buttons, columns) {
  buttons.forEach((button, index) => {
    button.tabIndex = index ? -1 : 0;
    button.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
      if (!step) return;
      event.preventDefault();
      buttons[index + step]?.focus();
    };
  });
}

function press(buttons, pressed) {
  buttons.forEach((button, index) => {
    button.setAttribute("aria-pressed", index === pressed);
    if (pressed !== null) button.tabIndex = index === pressed ? 0 : -1;
  });
}

function choose(change) {
  Object.assign(chosen, change);
  press(headButtons, chosen.head);
  press(tokenButtons, chosen.token);
  $("head-title").textContent = `Layer ${Math.floor(chosen.head / heads)}, head ${chosen.head % heads}`;
  drawHeat();
  drawLines();
  showToken();
}

function showToken() {
  const from = chosen.token;
  tokenButtons.forEach((button, to) => (button.style.background = from === null ? "" : tint(weight(from, to) ** 0.5)));
  if (from === null) {
    const hasPair = data.segments.includes(1);
    $("readout").textContent = hasPair ? "A solid underline marks segment A, and a dashed one segment B." : "";
    return;
  }
  const top = tokens.map((_, to) => to).sort((a, b) => weight(from, b) - weight(from, a));
  const targets = top.slice(0, 4).map((to) => `${tokens[to]} ${percent(weight(from, to))}`);
  $("readout").textContent = `${tokens[from]} attends to: ${targets.join(" · ")}`;
}

// Where tokens share a pixel it shows their largest weight, so that a thin stripe survives in a thumbnail.
function paint(canvas, head, size, colour) {
  const image = new ImageData(size, size);
  const pixel = (token) => Math.floor((token * size) / count);
  for (let cell = 0; cell < size * size; cell++) image.data.set(colour, cell * 4);
  for (let from = 0; from < count; from++) {
    for (let to = 0; to < count; to++) {
      const alpha = (pixel(from) * size + pixel(to)) * 4 + 3;
      image.data[alpha] = Math.max(image.data[alpha], 255 * shade(head, from, to));
    }
  }
  Object.assign(canvas, { width: size, height: size }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const accent = () => style("--accent").split(" ").map(Number);

function drawOverview() {
  const colour = accent();
  headButtons.forEach((button, head) => paint(button.firstChild, head, Math.min(count, 24), colour));
}

function clearCanvas(canvas, width, height) {
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `${Math.min(13, ROW - 1)}px system-ui, sans-serif`;
  pen.textBaseline = "middle";
  return pen;
}

const middle = (token) => LABEL + (token + 0.5) * ROW;

function drawNames(pen, x, align, marked) {
  const [text, muted] = [style("--text"), style("--muted")];
  pen.textAlign = align;
  tokens.forEach((token, index) => {
    pen.fillStyle = marked === null || marked === index ? text : muted;
    pen.fillText(token, x, middle(index), LABEL - 8);
  });
}

function drawHeat() {
  const side = count * ROW;
  const pen = clearCanvas($("heat"), LABEL + side + 1, LABEL + side + 1);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(paint(document.createElement("canvas"), chosen.head, count, accent()), LABEL, LABEL, side, side);
  pen.strokeStyle = style("--line");
  pen.strokeRect(LABEL, LABEL, side, side);
  pen.strokeStyle = style("--text");
  if (chosen.token !== null) pen.strokeRect(LABEL, LABEL + chosen.token * ROW, side, ROW);
  drawNames(pen, LABEL - 6, "right", chosen.token);
  pen.rotate(-Math.PI / 2);
  drawNames(pen, 6 - LABEL, "left", null);
}

function drawLines() {
  const pen = clearCanvas($("lines"), 2 * LABEL + SPAN, LABEL + count * ROW + 1);
  drawNames(pen, LABEL - 6, "right", chosen.token);
  drawNames(pen, LABEL + SPAN + 6, "left", null);
  pen.strokeStyle = `rgb(${style("--accent")})`;
  for (const from of chosen.token === null ? tokens.keys() : [chosen.token]) {
    for (let to = 0; to < count; to++) {
      if (weight(from, to) < 0.02) continue; // too faint to see, and there can be thousands
      pen.globalAlpha = weight(from, to) ** 0.75;
      pen.lineWidth = 1 + 2 * weight(from, to);
      pen.beginPath();
      pen.moveTo(LABEL, middle(from));
      pen.lineTo(LABEL + SPAN, middle(to));
      pen.stroke();
    }
  }
}

function showGuesses() {
  (data.guesses[0] ?? []).forEach((first, mask, all) => {
    $("masks").hidden = false;
    const table = add(Object.assign(add($("masks"), "div"), { className: "scroll", tabIndex: 0 }), "table");
    if (all.length > 1) add(table, "caption", `Mask ${mask + 1}`);
    const header = add(table, "tr");
    data.guesses.forEach((_, depth) => add(header, "th", depth ? `layer ${depth - 1}` : "embeddings"));
    first.slice(0, 3).forEach((_, rank) => {
      const row = add(table, "tr");
      for (const layer of data.guesses) {
        const [token, probability] = layer[mask][rank];
        const cell = add(row, "td", token);
        cell.style.background = tint(probability);
        add(cell, "small", percent(probability));
      }
    });
  });
}

function showDecision({ label, scores, words }) {
  $("decision").hidden = false;
  for (const [name, score] of Object.entries(scores).sort((a, b) => b[1] - a[1]).slice(0, 12)) {
    add($("scores"), "span", name);
    add($("scores"), "div").style.width = percent(score);
    add($("scores"), "span", score.toFixed(3));
  }
  $("attribution-hint").textContent = `Blue words raise the logit of “${label}” and orange ones lower it, by integrated gradients.`;
  const largest = Math.max(1e-9, ...words.map((word) => Math.abs(word.attribution)));
  for (const { text, attribution } of words) {
    const word = add($("words"), "span", text);
    word.style.background = tint(Math.abs(attribution) / largest, attribution > 0 ? "--accent" : "--against");
    word.title = attribution.toFixed(3);
    $("words").append(" ");
  }
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  drawOverview();
  choose({});
}

const tokenButtons = tokens.map((text, token) => {
  const button = add($("tokens"), "button", text);
  button.className = data.segments[token] ? "segment-b" : "segment-a";
  button.title = `position ${token}, id ${data.ids[token]}, segment ${"AB"[data.segments[token]]}`;
  button.onmouseenter = button.onfocus = () => choose({ token });
  return button;
});

const headButtons = [];
$("overview").style.setProperty("--heads", heads);
for (let head = -1; head < heads; head++) add($("overview"), "span", head < 0 ? "" : head);
for (let head = 0; head < layers * heads; head++) {
  if (head % heads === 0) add($("overview"), "span", head / heads);
  const button = add($("overview"), "button");
  button.title = button.ariaLabel = `Layer ${Math.floor(head / heads)}, head ${head % heads}`;
  button.onclick = button.onfocus = () => choose({ head });
  add(button, "canvas");
  headButtons.push(button);
}
arrowKeys(tokenButtons, 1);
arrowKeys(headButtons, heads);

for (const view of [$("heat"), $("lines")]) {
  view.onmousemove = (event) => {
    const row = Math.floor((event.offsetY - LABEL) / ROW);
    const token = row >= 0 && row < count ? row : null;
    if (token !== chosen.token) choose({ token });
  };
}
for (const area of [$("tokens"), $("views")]) area.onmouseleave = () => choose({ token: null });
document.addEventListener("keydown", (event) => event.key === "Escape" && choose({ token: null }));

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
$("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
$("summary").textContent = `${count} tokens, ${layers} layers of ${heads} heads, all numbered from 0`;
showGuesses();
if (data.explanation) showDecision(data.explanation);
setTheme(prefersDark.matches);
