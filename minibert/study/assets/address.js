// The choice is kept in the address, as in #layer=8&head=10&from=8&to=2&sort=next+token, to be reloaded or sent.

// A reload opens at the choice, if there is one. The browser could restore the old position later, and undo that.
function scrollByChoice() {
  history.scrollRestoration = location.hash ? "manual" : "auto";
}
scrollByChoice();

// Anyone can edit an address, so whatever this page lacks is left unchosen.
function choiceInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const is = (name, number) => fields.get(name) === String(number);
  const habit = habits.get(fields.get("sort")) ? fields.get("sort") : "";
  const named = heads.find((head) => head.isHeld && is("layer", head.layer) && is("head", head.number));
  return {
    head: named ?? bestHeld(habit),
    from: positions.find((token) => is("from", token)) ?? null,
    to: positions.find((token) => is("to", token)) ?? null,
    habit,
  };
}

function keepInAddress() {
  if (isKeyRepeating) return;
  const fields = new URLSearchParams({ layer: chosen.head.layer, head: chosen.head.number });
  if (chosen.from !== null) fields.set("from", chosen.from);
  if (chosen.to !== null) fields.set("to", chosen.to);
  if (chosen.habit) fields.set("sort", chosen.habit);
  const address = new URL(location.href);
  address.hash = fields;
  history.replaceState(null, "", address); // Back should leave the page, and not undo each step in it.
  scrollByChoice();
}

// Browsers limit how often an address may change, so a key that is held down changes it only when it is let go.
let isKeyRepeating = false;
addEventListener("keydown", (event) => (isKeyRepeating = event.repeat), { capture: true });
for (const type of ["keyup", "blur"]) {
  addEventListener(type, () => {
    if (!isKeyRepeating) return;
    isKeyRepeating = false;
    keepInAddress();
  });
}
