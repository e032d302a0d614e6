// How much each word adds to the answer: under every word of the text, and as a list of the strongest.

const STRONGEST_WORDS = 8;
const NEIGHBOURS = 2; // The list shows so many words on each side, which tell a word from its repeats.

function showAttributions({ explained, words }) {
  $("attributions").hidden = false;
  write($("attribution-hint"), `Blue words raise ${explained} and orange ones lower it, by integrated gradients.`);

  const ranked = [...words].sort((a, b) => Math.abs(b.attribution) - Math.abs(a.attribution));
  const largest = Math.abs(ranked[0].attribution) || 1;
  const colour = ({ attribution }) => tint(Math.abs(attribution) / largest, attribution > 0 ? "--accent" : "--against");
  // A regressor's units may be of any size, so the largest attribution gets three digits.
  const decimals = clamp(2 - Math.floor(Math.log10(largest)), 0, 20);
  const { format } = new Intl.NumberFormat("en", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
    signDisplay: "exceptZero",
  });

  const rows = [];
  for (const word of words) {
    rows[word.segment] ??= addRow($("words"), word.segment);
    word.element = add(rows[word.segment], "span", isolated(word.text), "word");
    word.element.style.background = colour(word);
    add(word.element, "small", format(word.attribution));
  }

  const buttons = ranked.slice(0, STRONGEST_WORDS).map((word) => {
    const button = add($("strongest"), "button");
    add(button, "span", format(word.attribution), "figure").style.background = colour(word);
    if (rows.length > 1) add(button, "small", "AB"[word.segment]);
    addExcerpt(button, withNeighbours(word, words), word.segment);
    button.onclick = () => {
      press(buttons, button);
      for (const other of words) other.element.classList.toggle("marked", other === word);
      word.element.scrollIntoView({ block: "nearest" });
    };
    return button;
  });
  press(buttons, null);
  arrowKeys($("strongest"));
}

function withNeighbours(word, words) {
  const ownText = words.filter((other) => other.segment === word.segment);
  const at = ownText.indexOf(word);
  const before = ownText.slice(Math.max(0, at - NEIGHBOURS), at).map((other) => `${other.text} `);
  const after = ownText.slice(at + 1, at + 1 + NEIGHBOURS).map((other) => ` ${other.text}`);
  return [before.join(""), word.text, after.join("")];
}
