// The tokens in reading order, shaded by the attention that one of them gives.

const tokenButtons = names.map((name, token) => {
  const button = add($("tokens"), "button", name, data.segments[token] ? "segment-b" : "segment-a");
  button.title = `position ${token}, id ${data.ids[token]}, segment ${"AB"[data.segments[token]]}`;
  button.onclick = () => chooseAndReveal({ from: token === chosen.from ? null : token, to: null });
  button.onpointermove = (event) => point(event, { from: token, to: null });
  return button;
});
arrowKeys($("tokens"), () => 1);

function drawTokens({ head, from }) {
  press(tokenButtons, tokenButtons[chosen.from]);
  tokenButtons.forEach((button, to) => (button.style.background = from === null ? "" : tint(weight(head, from, to) ** 0.5)));
  if (from === null) {
    const hasPair = data.segments.includes(1);
    $("readout").textContent = hasPair ? "A solid underline marks segment A, and a dashed one segment B." : "";
    return;
  }
  const top = strongest(head, from).filter((to, rank) => rank < 4 && weight(head, from, to) >= 0.0005);
  const targets = top.map((to) => `${names[to]} ${percent(weight(head, from, to))}`);
  $("readout").textContent = `${names[from]} attends to: ${targets.join(" · ")}`;
}
