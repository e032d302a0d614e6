// The chosen head as a picture that can be read without the page. It is saved as a PNG, and printed in the map's place.

const MOST_TOKENS = 40; // A longer text's picture has the part that is in view, and the whole head in its corner.
const MARGIN = 24;
const LINE = 22; // the height of a line of the heading
const FONT = "12px system-ui, sans-serif";
// The picture is for white paper, whatever the page's theme.
const INK = { text: "#1b2230", muted: "#5b6577", line: "#c5cbd6", accent: "37 99 235", against: "rgb(217 119 6)" };

function drawPicture() {
  const canvas = $("picture");
  const pen = canvas.getContext("2d");
  const view = inView();
  const rows = tokensAround(view.top + view.height / 2);
  const columns = tokensAround(view.left + view.width / 2);
  const isPart = count > MOST_TOKENS;
  const heading = pictureHeading(rows, columns);

  pen.font = FONT;
  const widest = (texts) => Math.ceil(Math.max(...texts.map((text) => pen.measureText(text).width)));
  const placeWidth = widest(places) + 12;
  const nameWidth = clamp(widest([...rows, ...columns].map((token) => names[token])), isPart ? 150 : 0, 240);
  const label = placeWidth + nameWidth + 4;
  const cell = Math.min(LARGEST_CELL, Math.floor(720 / rows.length));
  const side = cell * rows.length;
  pen.font = headingFont(0);
  const width = Math.max(label + Math.max(side, 260), widest(heading)) + 2 * MARGIN;
  const top = MARGIN + LINE * (heading.length + 0.5) + label;

  // Two pixels for each keep the letters sharp.
  canvas.width = 2 * width;
  canvas.height = 2 * (top + side + 44 + MARGIN);
  pen.scale(2, 2);
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.textBaseline = "middle";
  pen.imageSmoothingEnabled = false;
  heading.forEach((line, index) => {
    pen.font = headingFont(index);
    pen.fillStyle = INK.text;
    pen.fillText(line, MARGIN, MARGIN + LINE * (index + 0.5));
  });

  pen.font = FONT;
  pen.translate(MARGIN + label, top); // From here on, (0, 0) is the corner of the first cell.
  pictureCells(pen, rows, columns, cell);
  if (isPart) pictureOverview(pen, rows, columns, label);
  pictureAxis(pen, rows, { cell, placeWidth, nameWidth, direction: -1, marked: chosen.from });
  pictureScale(pen, side + 16);
  pen.rotate(-Math.PI / 2);
  pictureAxis(pen, columns, { cell, placeWidth, nameWidth, direction: 1, marked: target(chosen) });
}

const headingFont = (line) => `${line === 0 ? "bold " : ""}14px system-ui, sans-serif`;

function tokensAround(middle) {
  const first = clamp(Math.round(middle - MOST_TOKENS / 2), 0, Math.max(0, count - MOST_TOKENS));
  return positions.slice(first, first + MOST_TOKENS);
}

function pictureHeading(rows, columns) {
  const { head, from, habit } = chosen;
  const lines = [`${head.title} of ${isolated(data.model)}`];
  if (from !== null) {
    const to = target(chosen);
    lines.push(`${cellName(from, to)}: ${percent(weight(head, from, to))}`);
  }
  if (habit) {
    const rank = ranking(habit).indexOf(head) + 1;
    lines.push(`Number ${rank} of ${heads.length} heads by “${habit}”: ${percent(habits.get(habit)[head.index])}`);
  }
  lines.push("A row is one token's attention. Everything is numbered from 0.");
  if (data.windows > 1) lines.push(`The tokens are those of window ${data.window + 1} of ${data.windows}.`);
  if (count > MOST_TOKENS) {
    const span = (tokens) => `${tokens[0]} to ${tokens.at(-1)}`;
    lines.push(`Rows ${span(rows)} and columns ${span(columns)} of ${count}. The corner shows them all.`);
  }
  return lines;
}

function pictureCells(pen, rows, columns, cell) {
  const side = cell * rows.length;
  const heat = paint(document.createElement("canvas"), chosen.head, count, INK.accent);
  pen.drawImage(heat, columns[0], rows[0], columns.length, rows.length, 0, 0, side, side);
  outline(pen, INK.line, 1, [0, 0, side, side]);

  // Dashed lines part segment A from segment B.
  pen.fillStyle = INK.text;
  for (let dash = 0; dash < side; dash += 8) {
    if (rows.includes(startOfB)) pen.fillRect(dash, rows.indexOf(startOfB) * cell, 4, 1);
    if (columns.includes(startOfB)) pen.fillRect(columns.indexOf(startOfB) * cell, dash, 1, 4);
  }

  const row = rows.indexOf(chosen.from);
  const column = columns.indexOf(target(chosen));
  if (row >= 0) outline(pen, INK.text, 1, [0, row * cell, side, cell]);
  if (row >= 0 && column >= 0) outline(pen, INK.against, 3, [column * cell, row * cell, cell, cell]);
}

function pictureOverview(pen, rows, columns, label) {
  const side = label - 10;
  const heat = paint(document.createElement("canvas"), chosen.head, side, INK.accent);
  pen.drawImage(heat, -label, -label, side, side);
  outline(pen, INK.line, 1, [-label, -label, side, side]);
  const scale = side / count;
  const frame = MOST_TOKENS * scale;
  outline(pen, INK.text, 1.5, [columns[0] * scale - label, rows[0] * scale - label, frame, frame]);
}

// The names run away from the cells: to the left if `direction` is -1, and to the right if it is 1.
function pictureAxis(pen, tokens, { cell, placeWidth, nameWidth, direction, marked }) {
  pen.textAlign = direction < 0 ? "right" : "left";
  tokens.forEach((token, index) => {
    const middle = (index + 0.5) * cell;
    pen.fillStyle = INK.muted;
    pen.fillText(places[token], direction * 6, middle);
    pen.fillStyle = token === marked ? INK.against : INK.text;
    pen.fillText(isolated(names[token]), direction * placeWidth, middle, nameWidth);
  });
}

// What the shades stand for.
function pictureScale(pen, top) {
  const width = 240;
  const shades = pen.createLinearGradient(0, 0, width, 0);
  shades.addColorStop(0, "white");
  shades.addColorStop(1, `rgb(${INK.accent})`);
  pen.fillStyle = shades;
  pen.fillRect(0, top, width, 10);
  outline(pen, INK.line, 1, [0, top, width, 10]);
  pen.fillStyle = INK.muted;
  pen.textAlign = "center";
  for (const points of [0, 5, 25, 50, 100]) pen.fillText(`${points}%`, width * Math.sqrt(points / 100), top + 22);
}

function outline(pen, colour, thickness, rectangle) {
  pen.strokeStyle = colour;
  pen.lineWidth = thickness;
  pen.strokeRect(...rectangle);
}

$("save").onclick = () => {
  drawPicture();
  const link = document.createElement("a");
  link.download = `attention-layer-${chosen.head.layer}-head-${chosen.head.number}.png`;
  link.href = $("picture").toDataURL();
  link.click();
};
window.onbeforeprint = drawPicture;
