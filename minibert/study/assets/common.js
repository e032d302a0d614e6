// The data, and what every view needs. Users' text reaches the page only through textContent, never as HTML.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const count = data.tokens.length;
const names = data.tokens.map((token, index) => (token === data.unknown ? `${token} ${data.words[index]}` : token));

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// A head's levels are [from, to]: the square roots of its weights, from 0 to 255, which is what shades look even in.
const heads = (await Promise.all(data.weights.map(unpack))).flatMap((levels, index) =>
  Array.from({ length: data.heads }, (_, number) => ({
    layer: data.layers[index],
    number,
    title: `Layer ${data.layers[index]}, head ${number}`,
    levels: levels.subarray(number * count * count, (number + 1) * count * count),
  })),
);
const weight = (head, from, to) => (head.levels[from * count + to] / 255) ** 2;
const strongest = (head, from) => [...names.keys()].sort((a, b) => weight(head, from, b) - weight(head, from, a));

// With a decimal, since rounding to a whole point would add half a point to the levels' own error.
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const accent = () => getComputedStyle(document.documentElement).getPropertyValue("--accent").trim();
const tint = (strength, name = "--accent") => `rgb(var(${name}) / ${0.65 * strength})`;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// [rows, columns] for an arrow key.
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

// A group of buttons is one stop for Tab, and the arrow keys press the neighbours.
function arrowKeys(group, columns) {
  group.onkeydown = (event) => {
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [down, right] = ARROWS[event.key];
    const buttons = [...group.querySelectorAll("button")];
    const next = buttons[buttons.indexOf(event.target) + down * columns() + right];
    next?.focus();
    if (next?.getAttribute("aria-pressed") === "false") next.click();
  };
}

function press(buttons, pressed) {
  for (const button of buttons) {
    button.setAttribute("aria-pressed", button === pressed);
    button.tabIndex = button === (pressed ?? buttons[0]) ? 0 : -1;
  }
}

// Where tokens share a pixel it shows their largest weight, so that a thin stripe survives in a thumbnail.
function paint(canvas, { levels }, size, colour) {
  const image = new ImageData(size, size);
  const pixels = image.data;
  const place = Int32Array.from(names, (_, token) => (token * size) / count);
  const [red, green, blue] = colour.split(" ").map(Number);
  for (let at = 0; at < pixels.length; at += 4) [pixels[at], pixels[at + 1], pixels[at + 2]] = [red, green, blue];
  for (let from = 0, cell = 0; from < place.length; from++) {
    for (let to = 0; to < place.length; to++, cell++) {
      const alpha = (place[from] * size + place[to]) * 4 + 3;
      if (levels[cell] > pixels[alpha]) pixels[alpha] = levels[cell];
    }
  }
  Object.assign(canvas, { width: size, height: size }).getContext("2d").putImageData(image, 0, 0);
}
