// What the keys and buttons do.

const VERBS = { confirmed: "Confirm", dismissed: "Dismiss", accepted: "Accept" };
const EFFECTS = {
  confirmed: "A confirmed copy stays out of the release.",
  dismissed: "An image goes back into the release once all its findings are dismissed.",
  accepted: "The release may then be signed off in spite of this gap.",
};
let downloaded = true;

function decide(decision, wholeGroup = false) {
  if (!current || Boolean(current.code) !== (decision === "accepted")) return;
  const items = wholeGroup ? currentGroup() : [current];
  const reviewer = $("reviewer").value.trim();
  // Only the safe choice, for one finding, goes through without a question.
  if (decision === "confirmed" && !wholeGroup && reviewer && stateOf(current) !== decision) save(items, decision, "");
  else ask(items, decision);
}

function ask(items, decision) {
  const what = current.code ? "this gap" : items.length === 1 ? "this finding" : `${countOf(items.length, "finding")} of subject ${current.subject}`;
  const cautions = [
    [(item) => !["undecided", decision].includes(stateOf(item)), "This reverses the decision on", "finding"],
    [(item) => decision === "dismissed" && item.category === "exact_duplicate", "This includes", "exact duplicate"],
    [(item) => decision === "dismissed" && !item.pictures.aligned, "The pictures are missing for", "finding"],
  ].map(([applies, words, noun]) => [items.filter(applies).length, words, noun]);
  $("ask-title").textContent = `${VERBS[decision]} ${what}?`;
  $("ask-effect").replaceChildren(
    EFFECTS[decision],
    ...cautions.filter(([count]) => count).map(([count, words, noun]) => element("b", "", ` ${words} ${countOf(count, noun)}.`)),
  );
  $("ask-name").value = $("reviewer").value;
  $("ask-reason").value = stateOf(current) === decision ? decisions.get(current.slot).reason : "";
  $("ask-reason").required = decision !== "confirmed";
  $("ask-reason-label").textContent = $("ask-reason").required ? "Reason, for the sign-off record" : "Reason (optional)";
  $("ask-form").onsubmit = (event) => {
    event.preventDefault();
    $("ask").close();
    $("reviewer").value = $("ask-name").value.trim();
    rememberReviewer();
    save(items, decision, $("ask-reason").value.trim());
  };
  $("ask").showModal();
  $($("ask-name").value.trim() ? "ask-reason" : "ask-name").focus();
}

function save(items, decision, reason) {
  const time = new Date().toISOString().replace(/\.\d+/, "");
  const made = decision ? { decision, reason, reviewer: $("reviewer").value.trim(), time } : undefined;
  const what = items.length > 1 ? countOf(items.length, "finding") : (current.synthetic ?? current.name);
  steps.push({ words: `${decision || "cleared"} ${what}`, at: current, before: items.map((item) => [item, decisions.get(item.slot)]) });
  for (const item of items) record(item, made);
  downloaded = false;
  if (decision) current = nextUndecided() ?? current;
  applyFilters();
}

function undo() {
  const step = steps.pop();
  if (!step) return;
  for (const [item, made] of step.before) record(item, made);
  downloaded = false;
  current = step.at;
  applyFilters();
}

function nextUndecided() {
  const at = shown.indexOf(current);
  return [...shown.slice(at + 1), ...shown.slice(0, at)].find((item) => stateOf(item) === "undecided");
}

const move = (step) => select(shown[shown.indexOf(current) + step] ?? current);
const clear = (wholeGroup) => current && save(wholeGroup ? currentGroup() : [current], "", "");
const editReason = () => decisions.has(current?.slot) && ask([current], stateOf(current));
const rememberReviewer = () => withStorage((storage) => storage.setItem(`${PREFIX}reviewer`, $("reviewer").value));

function download() {
  const href = URL.createObjectURL(new Blob([decisionsCsv()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.csv" }).click();
  downloaded = true;
}

// Shift is read apart from the letter, so that Caps Lock never turns one decision into a group's.
const KEYS = {
  arrowdown: () => move(1),
  arrowup: () => move(-1),
  j: () => move(1),
  k: () => move(-1),
  arrowleft: () => slide(-10),
  arrowright: () => slide(10),
  n: () => select(nextUndecided() ?? current),
  c: (shift) => decide("confirmed", shift),
  d: (shift) => decide("dismissed", shift),
  a: () => decide("accepted"),
  r: editReason,
  u: undo,
  x: clear,
  b: toggleBlink,
  w: toggleWhole,
  z: toggleSize,
  s: download,
  "/": () => $("search").focus(),
  "?": () => $("help").showModal(),
};
const REPEATING = /^(arrow.+|j|k|n)$/;

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("select, input:not([type=range])")) {
    if (event.target.matches("input") && ["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  const key = event.key.toLowerCase();
  if (!(key in KEYS)) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.test(key)) KEYS[key](event.shiftKey);
};

const BUTTONS = {
  confirm: () => decide("confirmed"),
  dismiss: () => decide("dismissed"),
  accept: () => decide("accepted"),
  "confirm-group": () => decide("confirmed", true),
  "dismiss-group": () => decide("dismissed", true),
  "reason-button": editReason,
  clear: () => clear(false),
  undo,
  download,
  "help-button": () => $("help").showModal(),
  "help-close": () => $("help").close(),
  "ask-cancel": () => $("ask").close(),
};
for (const [id, action] of Object.entries(BUTTONS)) $(id).onclick = action;

// A menu that kept the focus would take the next C or D as its own.
for (const menu of ["category", "state"]) $(menu).onchange = () => $(menu).blur();
$("ask").onclose = () => $("ask").open || document.activeElement.blur();
$("reviewer").oninput = rememberReviewer;
window.onbeforeunload = (event) => {
  if (storageFailed && !downloaded) event.preventDefault();
};
// Another tab has decided something.
window.onstorage = (event) => {
  const item = ITEMS.find(({ slot }) => PREFIX + slot === event.key);
  if (!item) return;
  loadDecision(item);
  if (!$("ask").open) applyFilters();
};

$("reviewer").value = withStorage((storage) => storage.getItem(`${PREFIX}reviewer`)) ?? "";
applyFilters();
