// Every reviewer's decisions and what they add up to, by the rules of release/decisions.py.
// A row is {id, decision, reason, reviewer, time, withdrawn_by}. Rows are never changed, only replaced.

const ITEMS = DATA.items; // the units of work: {kind, name, findings: [{key, ...}], ...}
const decisions = new Map(); // key -> rows, withdrawn ones too
const keysByImage = new Map(); // a synthetic image or file -> the decided keys about it, from any audit

const objects = (row) => DATA.objections.includes(row.decision);
const stands = (row) => row.decision !== "withdrawn";
const allows = (row) => stands(row) && !objects(row);
const rowsOf = (key) => decisions.get(key) ?? [];
const standing = (key) => rowsOf(key).filter(stands);
const sameRow = (a, b) => ["id", "decision", "reviewer", "reason"].every((field) => a[field] === b[field]);
const withdrawn = (row, reviewer) => ({ ...row, decision: "withdrawn", withdrawn_by: reviewer });

/** Order doesn't matter: a withdrawal removes the decision with its id, and nothing else removes any. */
function joined(rows) {
  const gone = new Set(rows.filter((row) => !stands(row)).map((row) => row.id));
  const kept = rows.filter((row) => !stands(row) || !gone.has(row.id));
  return kept.filter((row, index) => kept.findIndex((other) => sameRow(row, other)) === index);
}

function setRows(key, rows) {
  decisions.set(key, joined(rows));
  const [kind, image] = key.split(":");
  if (kind !== "finding" && kind !== "image") return;
  for (const name of [image, image.split("#")[0]]) keysByImage.set(name, (keysByImage.get(name) ?? new Set()).add(key));
}

const addRows = (key, rows) => setRows(key, [...rowsOf(key), ...rows]);

/** Its findings' keys, and those of objections to the same image that were made in another audit. */
function keysOf(item) {
  const others = [...(keysByImage.get(item.content) ?? [])].filter((key) => rowsOf(key).some(objects));
  return [...new Set([...item.findings.map((finding) => finding.key), ...others])];
}

/** One objection settles an item. It ships only if each of its findings is dismissed and nobody objects. */
function stateOf(item, findings = item.findings, keys = keysOf(item)) {
  const objection = keys.flatMap(rowsOf).find(objects);
  const allowance = findings.every(({ key }) => rowsOf(key).some(allows)) && rowsOf(findings[0].key).find(allows);
  if (!objection) return allowance ? allowance.decision : "undecided";
  const disputed = allowance || keys.some((key) => rowsOf(key).some(objects) && rowsOf(key).some(allows));
  return disputed ? "disputed" : objection.decision;
}

/** A spot check asks for no decision, so it is never open. */
const isOpen = (item) => item.kind !== "spot" && ["undecided", "disputed"].includes(stateOf(item));

for (const { key, ...row } of DATA.decisions) addRows(key, [row]);
