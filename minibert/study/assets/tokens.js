// The tokens in reading order, shaded by the attention that one of them gives.

const tokenButtons = [];

function showTokens() {
  const rows = [];
  for (const token of positions) {
    const segment = data.segments[token];
    rows[segment] ??= addRow($("tokens"), segment);
    const button = add(rows[segment], "button", isolated(names[token]), `segment-${"ab"[segment]}`);
    button.dataset.place = places[token]; // The style sheet writes it after the name.
    button.title = `id ${data.ids[token]}`;
    button.onclick = () => choose({ from: token === chosen.from ? null : token, to: null });
    button.onpointermove = (event) => point(event, chosen.from === null ? { from: token } : { to: token });
    tokenButtons.push(button);
  }
  arrowKeys($("tokens"));
}

function drawTokens({ head, from }) {
  press(tokenButtons, tokenButtons[chosen.from]);
  tokenButtons.forEach((button, to) => {
    button.style.background = from === null ? "" : tint(Math.sqrt(weight(head, from, to)));
  });
  if (from === null) {
    write($("readout"), "");
    return;
  }
  const top = strongest(head, from).filter((to, rank) => rank < 4 && weight(head, from, to) >= 0.0005);
  const targets = top.map((to) => `${fullName(to)} ${percent(weight(head, from, to))}`);
  write($("readout"), `${fullName(from)} attends to: ${targets.join(" · ")}`);
}
