// What the keys and buttons do.

const move = (step) => select(shown[shown.indexOf(current) + step] ?? current);
const after = (all, one, step) => all.at((all.indexOf(one) + step) % all.length);
const moveMatch = (step) => current && select(current, after(current.findings, finding, step));
const movePerson = (step) => current && select(current, ofPerson(current, after(peopleOf(current), finding.person, step))[0]);
const editReason = () => current && decide(standing(finding.key).find(isOwn)?.decision);

// Shift is read apart from the letter, so that Caps Lock never turns one decision into a group's.
const KEYS = {
  arrowdown: () => move(1),
  arrowup: () => move(-1),
  j: () => move(1),
  k: () => move(-1),
  arrowleft: () => slide(-10),
  arrowright: () => slide(10),
  n: () => select(nextOpen() ?? current),
  m: (shift) => moveMatch(shift ? -1 : 1),
  p: (shift) => movePerson(shift ? -1 : 1),
  c: (shift) => (shift ? decideGroup : decide)("confirmed"),
  d: (shift) => (shift ? decideGroup : decide)("dismissed"),
  a: () => decide("accepted"),
  h: () => decide("withheld"),
  r: editReason,
  u: undo,
  x: withdraw,
  b: toggleBlink,
  w: toggleWhole,
  z: toggleSize,
  l: () => $("file").click(),
  s: download,
  "/": () => $("search").focus(),
  "?": () => $("help").showModal(),
};
const REPEATING = /^(arrow.+|j|k|n|m|p)$/;

document.onkeydown = (event) => {
  if (event.repeat && event.target.matches("button") && event.key === "Enter") event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("select, input:not([type=range])")) {
    if (event.target.matches("input") && ["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  const key = event.key.toLowerCase();
  if (!Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.test(key)) KEYS[key](event.shiftKey);
};

// A button does what the key on it does.
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = () => KEYS[button.dataset.key.toLowerCase()](/[A-Z]/.test(button.dataset.key));
}
for (const button of document.querySelectorAll("[data-closes]")) button.onclick = () => button.closest("dialog").close();
$("offer-take").onclick = takeOffered;
$("offer-leave").onclick = () => {
  offered.clear();
  drawProgress();
};
$("message-close").onclick = () => ($("message").hidden = true);
$("file").onchange = async () => {
  for (const file of [...$("file").files]) await load(file);
  $("file").value = ""; // so that choosing the same file again counts as a change
};

// The second half of a double click would land on the next finding, or on a question that nobody has read.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("footer, dialog, #last, .frame")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// A menu that kept the focus would take the next C or D as its own.
for (const menu of document.querySelectorAll("select")) menu.onchange = () => menu.blur();
$("ask").onclose = () => $("ask").open || document.activeElement.blur();

applyFilters();
