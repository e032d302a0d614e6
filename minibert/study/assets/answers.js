// What went in and what came out. None of this changes once it is shown.

function showText() {
  const note = (text) => add($("notes"), "p", text);
  data.passages.forEach(({ title, stretches, tokens, read }, segment) => {
    const letter = "AB"[segment];
    add($("passages"), "dt", isPair && title !== letter ? `${title} (${letter})` : title);
    const passage = add($("passages"), "dd", "", "long");
    passage.dir = "auto";
    for (const [text, fate] of stretches) add(passage, fate === "cut" ? "del" : "span", "", fate).textContent = text;
    if (read < tokens) {
      const name = isPair ? `Text ${letter}` : "The text";
      note(`${name} was cut: the model reads ${read} of its ${tokens} tokens, and not what is struck out.`);
    }
  });
  if (data.windows > 1) {
    const reason = data.decision?.explained ? `, whose words add most to ${data.decision.explained}` : "";
    note(`The model reads ${data.windows} windows.`);
    note(`The attention below is that of window ${data.window + 1}, highlighted here${reason}.`);
  }
  const unknown = new Set(data.words.filter((_, token) => data.tokens[token] === data.unknown));
  if (unknown.size > 0) {
    note(`${data.unknown} stands for what the vocabulary cannot spell: ${[...unknown].map(quoted).join(", ")}.`);
  }
}

// Each long text opens at its first cut, or where the window that is shown begins or ends.
function scrollToCuts() {
  for (const passage of $("passages").querySelectorAll("dd")) {
    const stretch = passage.querySelector(".elsewhere + .shown") ?? passage.children[1];
    if (stretch) passage.scrollTop = stretch.offsetTop - passage.clientHeight / 2;
  }
}

function addAnswer(text) {
  $("decision").hidden = false;
  add($("decision"), "h2", text, "answer");
}

// A bar for each label, entity or guess.
function addScores(rows) {
  const scores = add($("decision"), "div", "", "scores long");
  for (const { name, score, threshold = null, isPredicted } of rows) {
    const row = add(scores, "div", "", isPredicted ? "predicted" : "");
    add(row, "span", name).dir = "auto";
    const track = add(row, "div", "", "track");
    add(track, "div", "", "score").style.width = percent(score);
    const figure = add(row, "span", score.toFixed(3));
    if (threshold === null) continue;
    add(track, "div", "", "threshold").style.left = percent(threshold);
    add(figure, "small", ` ${isPredicted ? "reaches" : "is below"} ${threshold.toFixed(3)}`);
  }
}

function addExcerpt(parent, [before, marked, after], segment) {
  const excerpt = add(parent, "div", before, "excerpt");
  excerpt.dir = directionOf(segment);
  add(excerpt, "mark", marked);
  excerpt.append(after);
}

function addTags(tags) {
  const row = addRow(add($("decision"), "div", "", "tags long"), 0);
  for (const { text, tag, score } of tags) {
    const word = add(row, "span", isolated(text), "word");
    add(word, "small", isolated(tag));
    add(word, "small", score.toFixed(3));
    if (tag !== "O") word.style.background = tint(0.3); // O is for a word outside any entity.
  }
}

// A fine-tuned model's answer, as decision.py describes it.
function showDecision({ answer, notes = [], rows = [], excerpt, tags }) {
  addAnswer(answer);
  if (rows.length > 0) addScores(rows);
  if (excerpt) addExcerpt($("decision"), excerpt, 1); // It is from the context.
  add($("decision"), "p", notes.join(" "), "hint");
  if (tags) addTags(tags);
}

function showNextSentence(probability) {
  const verdict = probability >= 0.5 ? "follows" : "does not follow";
  addAnswer(`Next sentence: B ${verdict} A. The probability that it does is ${percent(probability)}.`);
}

// `layers` has the best [token, probability] from each layer's output, from the embeddings up.
function showMask({ position, layers }) {
  const final = layers.at(-1);
  addAnswer(`The model fills ${fullName(position)} with ${quoted(final[0][0])}.`);
  addScores(final.map(([name, score], rank) => ({ name, score, isPredicted: rank === 0 })));

  $("masks").hidden = false;
  add($("masks"), "h3", fullName(position));
  const columns = add($("masks"), "div", "", "guesses");
  layers.forEach((guesses, depth) => {
    const column = add(columns, "div");
    add(column, "small", depth === 0 ? "embeddings" : `layer ${depth - 1}`);
    for (const [token, probability] of guesses) {
      const guess = add(column, "div", isolated(token), "word");
      guess.style.background = tint(probability);
      add(guess, "small", percent(probability));
    }
  });
}
