// What is chosen, and the redrawing of the views when that changes.

const chosen = { head: heads[0], from: null, to: null }; // by a click, a tap or a key; `to: null` is the strongest
let drawn = {};

function draw(view) {
  if (view.head !== drawn.head) {
    $("head-title").textContent = view.head.title;
    press(heads.map((head) => head.button), view.head.button);
    paint($("heat"), view.head, count, accent());
  }
  if (view.head !== drawn.head || view.from !== drawn.from) drawLines(view);
  drawTokens(view);
  drawCell(view);
  drawn = { ...view };
}

function choose(change) {
  draw(Object.assign(chosen, change));
}

function chooseAndReveal(change) {
  choose(change);
  reveal(chosen);
}

// A mouse shows what it passes over, and leaves the choice as it was.
function point(event, change) {
  const view = { ...chosen, ...change };
  if (event.pointerType === "mouse" && (view.from !== drawn.from || view.to !== drawn.to)) draw(view);
}

function redraw() {
  drawn = {};
  sizeMap();
  draw(chosen);
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  drawThumbnails();
  redraw();
}

for (const area of [$("tokens"), $("sheet")]) area.onpointerleave = () => draw(chosen);
document.onkeydown = (event) => {
  if (event.key === "Escape") choose({ from: null, to: null });
};
window.onresize = redraw;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
$("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");

document.title = `Inside ${data.model}`;
$("model").textContent = data.model;
$("summary").textContent = `${count} tokens, ${data.depth} layers of ${data.heads} heads, all numbered from 0`;
$("layers-note").textContent = data.layersNote;
showText();
showGuesses();
if (data.decision) showDecision(data.decision);
arrangeHeads();
setTheme(prefersDark.matches);
document.querySelector("main").removeAttribute("aria-busy");
