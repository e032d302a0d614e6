// The heads and their attention weights, as page.py packed them.

async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// A head's levels are [from, to]: the square roots of its weights, from 0 to 255, which is what shades look even in.
// A head that the page has no room to hold has only the levels of its thumbnail.
const maps = await Promise.all(data.maps.map(unpack));
const heads = maps.map((levels, index) => {
  const layer = data.layers[Math.floor(index / data.heads)];
  const number = index % data.heads;
  return { index, layer, number, title: `Layer ${layer}, head ${number}`, levels, isHeld: data.held.includes(index) };
});

const weight = (head, from, to) => (head.levels[from * count + to] / 255) ** 2;
const strongest = (head, from) => [...positions].sort((a, b) => weight(head, from, b) - weight(head, from, a));

// The token that a view's cell attends to. If the reader has chosen none, it is the strongest.
function target({ head, from, to }) {
  if (to !== null || from === null) return to;
  return strongest(head, from)[0];
}

// Where tokens share a pixel it shows their largest weight, so that a thin stripe survives in a small picture.
function paint(canvas, { levels }, largestSize, colour) {
  const side = Math.sqrt(levels.length);
  const size = Math.min(side, Math.floor(largestSize));
  const image = new ImageData(size, size);
  const pixels = image.data; // red, green, blue and alpha for each
  const [red, green, blue] = colour.split(" ").map(Number);
  for (let at = 0; at < pixels.length; at += 4) {
    pixels[at] = red;
    pixels[at + 1] = green;
    pixels[at + 2] = blue;
  }
  const pixelOf = Int32Array.from({ length: side }, (_, token) => (token * size) / side);
  for (let from = 0; from < side; from++) {
    for (let to = 0; to < side; to++) {
      const alpha = (pixelOf[from] * size + pixelOf[to]) * 4 + 3;
      pixels[alpha] = Math.max(pixels[alpha], levels[from * side + to]);
    }
  }
  canvas.width = canvas.height = size;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
