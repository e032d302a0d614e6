// What went in and what came out. None of this changes once it is shown.

function showText() {
  const note = (text) => add($("notes"), "p", text);
  for (const { title, stretches, tokens, read } of data.passages) {
    add($("passages"), "dt", title);
    const passage = Object.assign(add($("passages"), "dd", "", "long"), { dir: "auto" });
    const parts = stretches.map(([text, fate]) => add(passage, fate === "cut" ? "del" : "span", text, fate));
    if (parts.length > 1) passage.scrollTop = parts[1].offsetTop - passage.clientHeight / 2; // to the first cut
    if (read < tokens) {
      const name = data.passages.length > 1 && title !== "Text" ? `Text ${title}` : "The text";
      note(`${name} was cut: the model reads ${read} of its ${tokens} tokens, and not what is struck out.`);
    }
  }
  if (data.windows > 1) {
    const reason = data.decision?.label === undefined ? "" : `, whose words add most to “${data.decision.label}”`;
    note(`The model reads ${data.windows} windows, and decides from all of them together. The attention below is that of
      window ${data.window + 1}, highlighted here${reason}.`);
  }
  const unknown = new Set(data.words.filter((_, token) => data.tokens[token] === data.unknown));
  if (unknown.size) note(`${data.unknown} stands for what the vocabulary cannot spell: ${[...unknown].map((word) => `“${word}”`).join(", ")}.`);
  if (data.isNext !== null) {
    const verdict = data.isNext >= 0.5 ? "follows" : "does not follow";
    $("next-sentence").hidden = false;
    $("next-sentence").textContent = `Next sentence: B ${verdict} A. The probability that it does is ${percent(data.isNext)}.`;
  }
}

function showDecision({ answer, notes, rows = [], label, words }) {
  $("decision").hidden = false;
  $("answer").textContent = answer;
  $("decision-notes").textContent = notes.join(" ");
  for (const { name, score, threshold, isPredicted } of rows) {
    const row = add($("scores"), "div", "", isPredicted ? "predicted" : "");
    add(row, "span", name);
    const track = add(row, "div", "", "track");
    add(track, "div", "", "score").style.width = percent(score);
    const figure = add(row, "span", score.toFixed(3));
    if (threshold === null) continue;
    add(track, "div", "", "threshold").style.left = percent(threshold);
    add(figure, "small", ` ${isPredicted ? "reaches" : "is below"} ${threshold.toFixed(3)}`);
  }
  if (!words) return;
  $("attribution-hint").textContent = `Blue words raise the logit of “${label}” and orange ones lower it, by integrated gradients.`;
  const largest = Math.max(1e-9, ...words.map(([, attribution]) => Math.abs(attribution)));
  for (const [text, attribution] of words) {
    const word = add($("words"), "span", text);
    word.style.background = tint(Math.abs(attribution) / largest, attribution > 0 ? "--accent" : "--against");
    word.title = attribution.toFixed(3);
    $("words").append(" ");
  }
}

function showGuesses() {
  (data.guesses[0] ?? []).forEach((first, mask, all) => {
    $("masks").hidden = false;
    const table = add(Object.assign(add($("masks"), "div", "", "scroll"), { tabIndex: 0 }), "table");
    if (all.length > 1) add(table, "caption", `Mask ${mask + 1}`);
    const header = add(table, "tr");
    data.guesses.forEach((_, depth) => add(header, "th", depth ? `layer ${depth - 1}` : "embeddings"));
    first.forEach((_, rank) => {
      const row = add(table, "tr");
      for (const layer of data.guesses) {
        const [token, probability] = layer[mask][rank];
        const cell = add(row, "td", token);
        cell.style.background = tint(probability);
        add(cell, "small", percent(probability));
      }
    });
  });
}
