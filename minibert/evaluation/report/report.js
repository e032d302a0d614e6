"use strict";

// A section's long texts, and its CSV, are in a script of JSON at its end.
const stored = new Map();
for (const script of document.querySelectorAll("section > script")) {
  stored.set(script.parentElement, JSON.parse(script.textContent));
}

function openList(count, section) {
  const dialog = section.querySelector("dialog");
  const items = section.querySelector("template").content.children;
  const list = dialog.querySelector("ol");
  dialog.querySelector("h3").textContent = count.title;
  list.replaceChildren(...JSON.parse(count.dataset.list).map((number) => items[number].cloneNode(true)));
  count.focus(); // A dialog gives the focus back to where it was, and Safari does not focus a button on a click.
  dialog.showModal();
  list.scrollTop = 0;
}

// The whole text goes beside its excerpt, and the style sheet shows one of the two.
function addWholeText(button) {
  if (button.parentElement.querySelector(".whole")) return;
  const { text, start, end } = button.dataset;
  const characters = [...stored.get(button.closest("section")).texts[text]]; // as Python counts them
  const [before, marked, after] = [[0, start], [start, end], [end]].map((ends) => characters.slice(...ends).join(""));
  const whole = Object.assign(document.createElement("p"), { className: "whole", dir: "auto" });
  whole.append(before, marked && Object.assign(document.createElement("mark"), { textContent: marked }), after);
  button.before(whole);
}

function toggleWholeText(button) {
  addWholeText(button);
  button.dataset.closedName ??= button.textContent;
  const isOpen = button.parentElement.classList.toggle("open");
  button.textContent = isOpen ? "Show less" : button.dataset.closedName;
  if (!isOpen) button.scrollIntoView({ block: "nearest" });
}

function saveCsv(section) {
  const csv = stored.get(section).csv.toWellFormed(); // Half an emoji could not be encoded.
  const href = `data:text/csv;charset=utf-8,${encodeURIComponent(csv)}`;
  Object.assign(document.createElement("a"), { href, download: "mistakes.csv" }).click();
}

document.addEventListener("click", ({ target }) => {
  const section = target.closest("section");
  if (target.matches("[data-list]")) openList(target, section);
  else if (target.matches("[data-text]")) toggleWholeText(target);
  else if (target.matches(".save")) saveCsv(section);
  else if (target.matches("dialog, dialog header button")) target.closest("dialog").close(); // or its backdrop
});

// Paper has no buttons, so it gets the whole texts. An excerpt around a marked word or answer is enough.
addEventListener("beforeprint", () => document.querySelectorAll("[data-end='0']").forEach(addWholeText));

// The count that a key leads to. Most cells are empty, so up and down take the nearest in the next row that has any.
function countAfter(key, count, counts) {
  const place = counts.indexOf(count);
  const row = (button) => button.closest("tr");
  if (key === "ArrowLeft") return counts[place - 1];
  if (key === "ArrowRight") return counts[place + 1];
  if (key === "Home") return counts[0];
  if (key === "End") return counts.at(-1);
  const ahead = { ArrowUp: counts.slice(0, place).reverse(), ArrowDown: counts.slice(place) }[key];
  const inNextRow = ahead?.find((other) => row(other) !== row(count));
  if (!inNextRow) return undefined;
  const distance = (other) => Math.abs(other.parentElement.cellIndex - count.parentElement.cellIndex);
  return [...row(inNextRow).querySelectorAll("button")].sort((a, b) => distance(a) - distance(b))[0];
}

// A table of counts is one stop of the Tab key, which is at the count that last had the focus.
for (const box of document.querySelectorAll(".scrolls")) {
  const counts = [...box.querySelectorAll("button")];
  if (!counts.length) continue;
  let stop = counts[0];
  for (const other of [box, ...counts.slice(1)]) other.tabIndex = -1;
  box.addEventListener("focusin", ({ target }) => {
    if (target === box) return;
    stop.tabIndex = -1;
    stop = target;
    stop.tabIndex = 0;
  });
  box.addEventListener("keydown", (event) => {
    const next = !event.altKey && !event.metaKey && countAfter(event.key, stop, counts);
    if (!next) return;
    event.preventDefault();
    const corner = box.querySelector("th"); // The names stay in view, and must not cover the count.
    box.style.scrollPadding = `${corner.offsetHeight}px 4px 4px ${corner.offsetWidth}px`;
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}
