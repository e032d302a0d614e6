// The data, and what every view needs. Users' text reaches the page only as text nodes, never as HTML.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const count = data.tokens.length;
const positions = [...data.tokens.keys()];
const isPair = data.segments.includes(1);
const startOfB = isPair ? data.segments.indexOf(1) : count;

// A token's name says what it is, and its place tells it from its repeats: "the" at "5", or in a pair at "B5".
const names = data.tokens.map((token, at) => (token === data.unknown ? `${token} ${data.words[at]}` : token));
const places = positions.map((at) => (isPair ? `${"AB"[data.segments[at]]}${at}` : `${at}`));

// Unicode's isolates keep a right-to-left word from reordering the sentence around it.
const isolated = (text) => `\u2068${text}\u2069`;
const quoted = (text) => `“${isolated(text)}”`;
const fullName = (token) => `${isolated(names[token])} (${places[token]})`;
const cellName = (from, to) => `${fullName(from)} → ${fullName(to)}`;

// With a decimal, since rounding to a whole point would add half a point to the weights' own error.
const percent = (share) => `${(share * 100).toFixed(1)}%`;
const tint = (strength, name = "--accent") => `rgb(var(${name}) / ${0.65 * strength})`;
const accent = () => getComputedStyle(document.documentElement).getPropertyValue("--accent").trim();
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// Sets an element's text. What is isolated becomes a <bdi>, so that a reader copies no invisible characters.
function write(element, text) {
  const parts = String(text).split(/\u2068(.*?)\u2069/s); // Every second one was between isolates.
  element.replaceChildren();
  parts.forEach((part, index) => {
    if (index % 2 === 0) element.append(part);
    else add(element, "bdi").textContent = part;
  });
}

function add(parent, tag, text = "", className = "") {
  const element = document.createElement(tag);
  element.className = className;
  if (text !== "") write(element, text);
  return parent.appendChild(element);
}

const directionOf = (segment) => getComputedStyle($("passages").querySelectorAll("dd")[segment]).direction;

// Words or tokens, in a row that runs the way that their segment was written.
function addRow(parent, segment) {
  const row = add(parent, "div", "", "row");
  row.dir = directionOf(segment);
  return row;
}

// Scrolls a box, and never the page, until an element is in view. `covered` is the room that other things hide.
function reveal(box, element, covered = { top: 0, left: 0, right: 0 }) {
  const outer = box.getBoundingClientRect();
  const inner = element.getBoundingClientRect();
  const top = outer.top + covered.top;
  const bottom = outer.top + box.clientHeight;
  const left = outer.left + covered.left;
  const right = outer.left + box.clientWidth - covered.right;
  if (inner.top < top || inner.bottom > bottom) box.scrollTop += (inner.top + inner.bottom - top - bottom) / 2;
  if (inner.left < left || inner.right > right) box.scrollLeft += (inner.left + inner.right - left - right) / 2;
}

// [rows, columns] for an arrow key.
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

// A group of buttons is one stop for Tab, and the arrow keys press the neighbours.
function arrowKeys(group, columns = () => 1) {
  group.onkeydown = (event) => {
    if (!ARROWS[event.key] || event.altKey) return; // Alt and an arrow is the browser's Back.
    event.preventDefault();
    const [down, right] = ARROWS[event.key];
    const forward = event.target.parentElement.dir === "rtl" ? -right : right;
    const step = down * columns() + forward;
    const buttons = [...group.querySelectorAll("button")];
    let next = buttons.indexOf(event.target) + step;
    while (buttons[next]?.disabled) next += step;
    buttons[next]?.focus();
    if (buttons[next]?.getAttribute("aria-pressed") === "false") buttons[next].click();
  };
}

function press(buttons, pressed) {
  for (const button of buttons) {
    button.setAttribute("aria-pressed", button === pressed);
    button.tabIndex = button === (pressed ?? buttons[0]) ? 0 : -1;
  }
}
