// The steps that change decisions, and undoing them.

const steps = []; // what can be undone: {words, at, before}
let downloaded = true;

const reviewerName = () => $("reviewer").value.trim();
const isOwn = (row) => row.reviewer.toLowerCase() === reviewerName().toLowerCase();

/** `change` gives a key's new rows. `words` complete "You ...". */
function takeStep(words, keys, change) {
  steps.push({ words, at: [current, finding], before: keys.map((key) => [key, rowsOf(key)]) });
  for (const key of keys) setRows(key, change(key));
  changed(keys);
}

function changed(keys) {
  for (const key of keys) {
    offered.delete(key);
    store(key);
  }
  downloaded = false;
  drawLastStep();
}

function drawLastStep() {
  $("last").hidden = !steps.length;
  $("last-words").textContent = `You ${steps.at(-1)?.words}.`;
}

/** Once a decision has left this page it can only be withdrawn, or an older file would bring it back. */
function forgetSteps() {
  steps.length = 0;
  drawLastStep();
}

function undo() {
  const step = steps.pop();
  if (!step) return;
  for (const [key, rows] of step.before) setRows(key, rows);
  changed(step.before.map(([key]) => key));
  [current, finding] = step.at;
  applyFilters();
}

/** Add a decision to each key, and withdraw the rows that it `replaces`. Everybody else's stay. */
function record(words, keys, decision, reason, replaces) {
  const token = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  const time = new Date().toISOString().replace(/\.\d+/, "");
  const made = { id: `${decision}-${token}`, decision, reason, reviewer: reviewerName(), time, withdrawn_by: "" };
  takeStep(words, keys, (key) => [...withdrawing(key, replaces), made]);
}

const withdrawing = (key, chosen) => rowsOf(key).map((row) => (stands(row) && chosen(row) ? withdrawn(row, reviewerName()) : row));

function download() {
  const href = URL.createObjectURL(new Blob([decisionsCsv()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "decisions.csv" }).click();
  downloaded = true;
  forgetSteps();
}

function say(tone, text) {
  $("message").className = `box banner ${tone}`;
  $("message").hidden = false;
  $("message-words").textContent = text;
}

/** Join a colleague's decisions to those in the page: all of the file, or none of it. */
async function load(file) {
  let rows;
  try {
    rows = parseDecisions(await file.arrayBuffer());
  } catch (error) {
    return say("bad", `Nothing was loaded from ${file.name}. ${error instanceof BadFile ? error.message : "It could not be read."}`);
  }
  for (const { key, ...row } of rows) addRows(key, [row]);
  changed(new Set(rows.map((row) => row.key)));
  forgetSteps();
  const used = new Set(ITEMS.flatMap(keysOf));
  const unused = rows.filter((row) => stands(row) && !used.has(row.key)).length;
  const disputed = ITEMS.filter((item) => stateOf(item) === "disputed").length;
  const sentences = [
    `Loaded ${countOf(rows.length, "decision")} from ${file.name}.`,
    disputed && `Reviewers disagree on ${countOf(disputed, "file")}: choose “Disputed” in the list.`,
    unused && `${countOf(unused, "is", "are")} about nothing in this list, and will be passed on in your download.`,
  ];
  say(disputed || unused ? "warn" : "good", sentences.filter(Boolean).join(" "));
  applyFilters();
}

function takeOffered() {
  takeStep("took over another site's decisions", [...offered.keys()], (key) => [...rowsOf(key), ...offered.get(key)]);
  applyFilters();
}

window.onbeforeunload = (event) => {
  if (storageFailed && !downloaded) event.preventDefault();
};

// Another tab has decided something. A group's decision comes as an event for each key, and is drawn once.
let redrawing;
window.onstorage = ({ key: slot }) => {
  if (!slot || !keyIn(slot)) return;
  recall(slot);
  forgetSteps();
  clearTimeout(redrawing);
  redrawing = setTimeout(() => $("ask").open || applyFilters());
};
