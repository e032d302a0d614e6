// One head, as a heat map and as lines. The map has a pixel per cell and is stretched, so 512 tokens cost little.

const SMALLEST_CELL = 16; // pixels, in which a name can still be read
const LARGEST_CELL = 36;
let cellSize;

function addNames(axis) {
  return positions.map((token) => {
    const name = add(axis, "div", "", `segment-${"ab"[data.segments[token]]}`);
    add(name, "small", places[token]);
    add(name, "bdi", names[token]);
    return name;
  });
}

const columnNames = addNames($("columns"));
const rowNames = addNames($("rows"));
const sourceNames = addNames($("sources"));
const targetNames = addNames($("targets"));

for (const end of ["from", "to"]) {
  for (const token of positions) $(end).add(new Option(fullName(token), token));
  $(end).onchange = () => chooseAndShow({ [end]: $(end).value === "" ? null : Number($(end).value) });
}

// The cells are as large as lets the whole map show. If even the smallest do not, the map is long, and scrolls.
function sizeMap() {
  const map = $("map");
  map.style.setProperty("--count", count);
  map.style.setProperty("--start-of-b", `${(100 * startOfB) / count}%`);
  $("one-head").classList.toggle("is-pair", isPair);
  $("one-head").classList.remove("is-long");
  const tallest = parseFloat(getComputedStyle(map).maxHeight);
  const room = Math.min(map.offsetWidth - $("line-view").offsetWidth, tallest) - $("rows").offsetWidth;
  cellSize = clamp(Math.floor(room / count), SMALLEST_CELL, LARGEST_CELL);
  $("one-head").classList.toggle("is-long", count * cellSize > room);
  map.style.setProperty("--cell", `${cellSize}px`);
  map.style.setProperty("--label", `${$("rows").offsetWidth}px`); // The corner is as tall as it is wide.
}

// The pixels at the map's edges where names hide the cells.
function covered() {
  return { top: $("corner").offsetHeight, left: $("corner").offsetWidth, right: $("line-view").offsetWidth };
}

function drawCell(view) {
  const { head, from } = view;
  const to = target(view);
  $("from").value = from ?? "";
  $("to").value = view.to ?? "";
  $("to").options[0].text = from === null ? "Its strongest" : `${fullName(strongest(head, from)[0])}, the strongest`;
  write($("cell-name"), from === null ? "No cell is chosen." : cellName(from, to));
  write($("weight"), from === null ? "" : percent(weight(head, from, to)));
  $("row-mark").hidden = $("cell-mark").hidden = $("dot").hidden = from === null;
  for (const heat of [$("cells"), $("overview")]) {
    heat.style.setProperty("--from", from ?? 0);
    heat.style.setProperty("--to", to ?? 0);
  }
  for (const token of positions) {
    for (const axis of [rowNames, sourceNames]) axis[token].classList.toggle("marked", token === from);
    for (const axis of [columnNames, targetNames]) axis[token].classList.toggle("marked", token === to);
  }
}

function drawLines(view) {
  const canvas = $("lines");
  const width = canvas.offsetWidth;
  if (width === 0) return; // A narrow screen has no room for them.
  canvas.width = width * devicePixelRatio;
  canvas.height = count * cellSize * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = `rgb(${accent()})`;
  const sources = view.from === null ? positions : [view.from];
  const faintest = Math.max(0.02, sources.length / 2000); // Thousands of lines would hide each other.
  for (const from of sources) {
    for (const to of positions) {
      const share = weight(view.head, from, to);
      if (share < faintest) continue;
      pen.globalAlpha = share ** 0.75;
      pen.lineWidth = 1 + 2 * share;
      pen.beginPath();
      pen.moveTo(0, (from + 0.5) * cellSize);
      pen.lineTo(width, (to + 0.5) * cellSize);
      pen.stroke();
    }
  }
}

const inRange = (token) => clamp(token, 0, count - 1);
const tokenAt = (pixels) => inRange(Math.floor(pixels / cellSize));
const rowUnder = (event) => tokenAt(event.clientY - $("cells").getBoundingClientRect().top);
const columnUnder = (event) => tokenAt(event.clientX - $("cells").getBoundingClientRect().left);

// A cell stands for both tokens, and a name only for its own.
const AREAS = {
  cells: (event) => ({ from: rowUnder(event), to: columnUnder(event) }),
  rows: (event) => ({ from: rowUnder(event) }),
  columns: (event) => ({ to: columnUnder(event) }),
  sources: (event) => ({ from: rowUnder(event) }),
  targets: (event) => ({ to: rowUnder(event) }),
};
for (const [id, under] of Object.entries(AREAS)) {
  $(id).onclick = (event) => choose(under(event));
  $(id).onpointermove = (event) => point(event, under(event));
  $(id).onpointerleave = stopPointing;
}

// A cell that is chosen by a key or from a list may be off the screen, so the page scrolls as well as the map.
function chooseAndShow(change) {
  choose(change);
  $("cell-mark").scrollIntoView({ block: "nearest", inline: "nearest" });
}

const MAP_KEYS = { ...ARROWS, PageUp: [-20, 0], PageDown: [20, 0], Home: [0, -count], End: [0, count] };

$("map").onkeydown = (event) => {
  if (!MAP_KEYS[event.key] || event.altKey) return;
  event.preventDefault();
  const [down, right] = MAP_KEYS[event.key];
  if (chosen.from === null) chooseAndShow({ from: 0, to: chosen.to ?? 0 });
  else chooseAndShow({ from: inRange(chosen.from + down), to: inRange(target(chosen) + right) });
};
