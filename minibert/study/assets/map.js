// One head, as a heat map and as lines. The map has a pixel per cell and is stretched, so 512 tokens cost little.

const SPAN = 90; // pixels that the lines cross
let cellSize;

const [columnNames, rowNames, sourceNames] = ["columns", "rows", "sources", "targets"].map((id) =>
  names.map((name, token) => Object.assign(add($(id), "div", name), { title: `${token}: ${name}` })),
);
for (const end of ["from", "to"]) {
  names.forEach((name, token) => (add($(end), "option", `${name} (${token})`).value = token));
  $(end).onchange = () => chooseAndReveal({ [end]: $(end).value ? Number($(end).value) : null });
}

// As large as lets the whole map show, but never too small for a name to be read.
function sizeMap() {
  const room = Math.min($("map").offsetWidth - $("line-view").offsetWidth, parseFloat(getComputedStyle($("map")).maxHeight));
  cellSize = Math.max(14, Math.min(36, Math.floor((room - $("corner").offsetWidth) / count)));
  $("map").style.setProperty("--cell", `${cellSize}px`);
  $("map").style.setProperty("--count", count);
}

const target = ({ head, from, to }) => to ?? (from === null ? null : strongest(head, from)[0]);

function drawCell(view) {
  const [from, to] = [view.from, target(view)];
  $("from").value = from ?? "";
  $("to").value = view.to ?? "";
  $("to").options[0].textContent = from === null ? "Its strongest" : `${names[strongest(view.head, from)[0]]} (strongest)`;
  $("cell-name").textContent = from === null ? "" : `${names[from]} → ${names[to]}: `;
  $("weight").textContent = from === null ? "" : percent(weight(view.head, from, to));
  $("row-mark").hidden = $("cell-mark").hidden = from === null;
  $("row-mark").style.top = $("cell-mark").style.top = `${from * cellSize}px`;
  $("cell-mark").style.left = `${to * cellSize}px`;
  for (const [list, marked] of [[rowNames, from], [sourceNames, from], [columnNames, to]]) {
    list.forEach((name, token) => name.classList.toggle("marked", token === marked));
  }
}

function drawLines({ head, from: only }) {
  const [canvas, height] = [$("lines"), count * cellSize];
  if (!canvas.offsetParent) return; // a narrow screen has no room for them
  Object.assign(canvas, { width: SPAN * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.strokeStyle = `rgb(${accent()})`;
  for (const from of only === null ? names.keys() : [only]) {
    for (let to = 0; to < count; to++) {
      const share = weight(head, from, to);
      if (share < (only === null ? Math.max(0.02, count / 2000) : 0.02)) continue; // thousands would hide each other
      pen.globalAlpha = share ** 0.75;
      pen.lineWidth = 1 + 2 * share;
      pen.beginPath();
      pen.moveTo(0, (from + 0.5) * cellSize);
      pen.lineTo(SPAN, (to + 0.5) * cellSize);
      pen.stroke();
    }
  }
}

// Scrolls the map, and never the page, until a cell and three more on each side are in view.
function reveal(view) {
  const [map, label] = [$("map"), $("corner").offsetWidth];
  const scrolled = (now, token, room) => Math.min((token - 3) * cellSize, Math.max(now, (token + 4) * cellSize - room));
  if (view.from === null) return;
  map.scrollTop = scrolled(map.scrollTop, view.from, map.clientHeight - label);
  map.scrollLeft = scrolled(map.scrollLeft, target(view), map.clientWidth - label - $("line-view").offsetWidth);
}

const inRange = (token) => Math.max(0, Math.min(count - 1, token));

// A cell chooses both tokens, and a name only its own.
for (const [id, ends] of [["cells", ["from", "to"]], ["rows", ["from"]], ["columns", ["to"]], ["line-view", ["from"]]]) {
  const under = (event) => {
    const { top, left } = $("cells").getBoundingClientRect();
    const distance = { from: event.clientY - top, to: event.clientX - left };
    return Object.fromEntries(ends.map((end) => [end, inRange(Math.floor(distance[end] / cellSize))]));
  };
  $(id).onclick = (event) => choose(under(event));
  $(id).onpointermove = (event) => point(event, under(event));
}

$("map").onkeydown = (event) => {
  const jumps = { PageUp: [-20, 0], PageDown: [20, 0], Home: [0, -count], End: [0, count] };
  const step = ARROWS[event.key] ?? jumps[event.key];
  if (!step) return;
  event.preventDefault();
  if (chosen.from === null) chooseAndReveal({ from: 0, to: chosen.to ?? 0 });
  else chooseAndReveal({ from: inRange(chosen.from + step[0]), to: inRange(target(chosen) + step[1]) });
};
