// What is chosen, and the redrawing of the views when that changes.

// A head, the tokens `from` and `to` of one of its cells, and the `habit` by which the heads are sorted.
const chosen = choiceInAddress();
let drawn = {};

function draw(view) {
  if (view.habit !== drawn.habit) arrangeHeads(view.habit);
  if (view.head !== drawn.head) {
    write($("head-title"), view.head.title);
    press(heads.map((head) => head.button), view.head.button);
    paint($("heat"), view.head, count, accent());
    drawOverview(view.head);
  }
  if (view.head !== drawn.head || view.from !== drawn.from) drawLines(view);
  drawTokens(view);
  drawCell(view);
  drawn = { ...view };
}

function choose(change) {
  Object.assign(chosen, change);
  $("pointed").hidden = true;
  draw(chosen);
  revealChoice();
  keepInAddress();
}

// Each view that scrolls follows the choice.
function revealChoice() {
  reveal($("heads"), chosen.head.button);
  if (chosen.from === null) return;
  reveal($("tokens"), tokenButtons[chosen.from]);
  reveal($("map"), $("cell-mark"), covered());
}

// A mouse reads the cell that it passes over. The views follow it only while the reader has kept nothing.
function point(event, change) {
  const view = { ...chosen, ...change };
  if (event.pointerType !== "mouse" || view.from === null) return;
  if (chosen.from === null && chosen.to === null) draw(view);
  const to = target(view);
  const note = $("pointed");
  note.hidden = false;
  write(note, `${cellName(view.from, to)}: ${percent(weight(view.head, view.from, to))}`);
  note.style.left = `${clamp(event.clientX + 12, 0, document.documentElement.clientWidth - note.offsetWidth)}px`;
  note.style.top = `${event.clientY - note.offsetHeight - 12}px`;
}

function stopPointing() {
  $("pointed").hidden = true;
  draw(chosen);
}

// After a change of size or colours. The heads keep their order, and so their focus.
function redraw() {
  if ($("map").offsetWidth === 0) return; // It is hidden, as in print or in a notebook's closed tab.
  drawn = { habit: drawn.habit };
  sizeMap();
  draw(chosen);
  drawFrame();
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  drawThumbnails();
  redraw();
}

// An address that names a finding opens at it.
function showFinding() {
  revealChoice();
  for (const id of ["one-head", "cell-mark"]) $(id).scrollIntoView({ block: "nearest" });
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
$("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
$("tokens").onpointerleave = stopPointing;
document.onkeydown = (event) => {
  if (event.key === "Escape") choose({ from: null, to: null });
};
window.onresize = redraw;
window.onafterprint = revealChoice; // A box that was hidden may have lost its place.
window.onhashchange = () => {
  choose(choiceInAddress());
  showFinding();
};

document.title = `Inside ${data.model}`;
write($("model"), data.model);
write($("summary"), `${count} tokens, ${data.depth} layers of ${data.heads} heads, all numbered from 0`);
write($("layers-note"), whatIsLeftOut());
showText();
if (data.decision) showDecision(data.decision);
if (data.decision?.words?.length) showAttributions(data.decision);
data.masks.forEach(showMask);
if (data.isNext !== null) showNextSentence(data.isNext);
showTokens();
scrollToCuts();
setTheme(prefersDark.matches);
document.querySelector("main").removeAttribute("aria-busy");
if (location.hash) showFinding();
