// Every head as a thumbnail: by layer, or sorted by a habit.

const THUMBNAIL = 24; // pixels a side
const habits = new Map(Object.entries(data.habits)); // each head's share, by the habit's name
const PLACES = {
  "next token": "the token after it",
  "previous token": "the token before it",
  "same token": "itself",
  "same word": "the other pieces and the repeats of its word",
  "other segment": "the words of the other segment",
};

for (const head of heads) {
  head.button = document.createElement("button");
  head.button.title = head.title;
  head.button.disabled = !head.isHeld;
  head.button.onclick = () => choose({ head });
  head.thumbnail = add(head.button, "canvas");
  head.caption = add(head.button, "small");
}

for (const [habit, shares] of habits) {
  const option = new Option(shares ? habit : `${habit} (none here)`, habit);
  option.disabled = !shares;
  $("order").add(option);
}

// The heads from the best at a habit to the worst. With no habit, they stay in the order of their layers.
function ranking(habit) {
  const shares = habits.get(habit);
  return shares ? [...heads].sort((a, b) => shares[b.index] - shares[a.index]) : heads;
}

const bestHeld = (habit) => ranking(habit).find((head) => head.isHeld);

function arrangeHeads(habit) {
  $("order").value = habit;
  $("heads").replaceChildren();
  $("heads").className = habit ? "sorted" : "";
  if (habit) arrangeByHabit(habit);
  else arrangeByLayer();
  $("heads").scrollTop = 0;
}

function arrangeByLayer() {
  write($("order-hint"), "Layers go down, and heads across.");
  $("heads").style.setProperty("--heads", data.heads);
  add($("heads"), "span");
  for (let number = 0; number < data.heads; number++) add($("heads"), "span", number);
  for (const { layer, number, title, button, caption } of heads) {
    if (number === 0) add($("heads"), "span", layer);
    write(caption, "");
    button.setAttribute("aria-label", title);
    $("heads").append(button);
  }
}

function arrangeByHabit(habit) {
  const place = PLACES[habit] ?? habit;
  write($("order-hint"), `Layer·head, and the mean share of a token's attention that goes to ${place}.`);
  for (const { index, layer, number, title, button, caption } of ranking(habit)) {
    const share = percent(habits.get(habit)[index]);
    write(caption, `${layer}·${number}\n${share}`);
    button.setAttribute("aria-label", `${title}: ${share}`);
    $("heads").append(button);
  }
}

function drawThumbnails() {
  const colour = accent();
  for (const head of heads) paint(head.thumbnail, head, THUMBNAIL, colour);
}

function whatIsLeftOut() {
  if (data.layers.length < data.depth) {
    return `This page holds ${data.layers.length} of the ${data.depth} layers (${data.layers.join(", ")}), as asked.`;
  }
  if (data.held.length === heads.length) return "";
  return `All ${heads.length} heads are ranked, but to keep the file small only ${data.held.length} can be opened: the
    best of each sort, and each layer's sharpest. The option ${data.layersOption} holds a faded head's whole layer.`;
}

$("order").onchange = () => {
  const habit = $("order").value;
  choose({ habit, head: habit ? bestHeld(habit) : chosen.head });
};
arrowKeys($("heads"), () => {
  return chosen.habit ? getComputedStyle($("heads")).gridTemplateColumns.split(" ").length : data.heads;
});
