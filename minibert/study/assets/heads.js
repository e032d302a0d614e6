// Every head as a thumbnail: by layer, or sorted by a habit.

const HABITS = {
  "next token": "the token after it",
  "previous token": "the token before it",
  "same token": "itself",
  "same word": "the other pieces and the repeats of its word",
};

for (const head of heads) {
  head.button = document.createElement("button");
  head.button.title = head.title;
  head.button.onclick = () => choose({ head });
  head.thumbnail = add(head.button, "canvas");
  head.caption = add(head.button, "small");
}
for (const [habit, shares] of Object.entries(data.habits)) {
  Object.assign(add($("order"), "option", shares ? habit : `${habit} (none here)`), { value: habit, disabled: !shares });
}

function arrangeHeads() {
  const [overview, habit] = [$("overview"), $("order").value];
  const shares = data.habits[habit];
  overview.replaceChildren();
  overview.className = habit ? "sorted" : "";
  overview.style.setProperty("--heads", data.heads);
  $("order-hint").textContent = habit
    ? `Layer·head, and the mean share of a token's attention that goes to ${HABITS[habit] ?? habit}.`
    : "Layers go down, heads across. Choose one, or use the arrow keys.";
  const order = [...heads.keys()];
  if (habit) order.sort((a, b) => shares[b] - shares[a]);
  else for (let number = -1; number < data.heads; number++) add(overview, "span", number < 0 ? "" : number);
  for (const index of order) {
    const { layer, number, title, button, caption } = heads[index];
    if (!habit && number === 0) add(overview, "span", layer);
    caption.textContent = habit ? `${layer}·${number}\n${percent(shares[index])}` : "";
    button.setAttribute("aria-label", habit ? `${title}: ${percent(shares[index])}` : title);
    overview.append(button);
  }
}

function drawThumbnails() {
  const colour = accent();
  for (const head of heads) paint(head.thumbnail, head, Math.min(count, 24), colour);
}

$("order").onchange = arrangeHeads;
arrowKeys($("overview"), () => {
  return $("order").value ? getComputedStyle($("overview")).gridTemplateColumns.split(" ").length : data.heads;
});
