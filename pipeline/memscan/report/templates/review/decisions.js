// Decisions, kept in this browser under the images' content, and the CSV that carries them out.

const PREFIX = `memscan/${DATA.formatVersion}/`;
const ITEMS = [...DATA.gaps, ...DATA.findings];
const decisions = new Map(); // slot -> {decision, reason, reviewer, time}
const steps = []; // what can be undone: {words, at, before}
let storageFailed = false;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    storageFailed = true;
    return null;
  }
}

function loadDecision(item) {
  const stored = withStorage((storage) => JSON.parse(storage.getItem(PREFIX + item.slot)));
  // What the site was written with outranks what this browser remembers from another site.
  const made = stored?.site === DATA.site ? stored : (item.earlier ?? stored);
  if (made?.decision) decisions.set(item.slot, made);
  else decisions.delete(item.slot);
}

/** No decision is stored too, so that clearing one that the site came with outlasts a reload. */
function record({ slot }, made) {
  if (made) decisions.set(slot, made);
  else decisions.delete(slot);
  withStorage((storage) => {
    storage.removeItem(PREFIX + slot); // if there is no room for the new one, the old one must not come back
    storage.setItem(PREFIX + slot, JSON.stringify({ ...made, site: DATA.site }));
  });
}

const stateOf = (item) => decisions.get(item.slot)?.decision ?? "undecided";

const FORMULA = new RegExp(DATA.formulaStart);
const cell = (text) => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

/** Undecided items get a row too, so that the review can be finished in a spreadsheet. */
function decisionsCsv() {
  const rows = ITEMS.map((item) => {
    const made = decisions.get(item.slot);
    return {
      decision: made?.decision,
      reason: made?.reason,
      reviewer: made?.reviewer,
      time: made?.time,
      category: item.code ?? item.category,
      subject: item.subject,
      synthetic_id: item.synthetic,
      reference_id: item.reference,
      key: item.key,
      format_version: String(DATA.formatVersion),
    };
  });
  const lines = [DATA.columns, ...rows.map((row) => DATA.columns.map((column) => cell(row[column] ?? "")))];
  return `\ufeff${lines.join("\r\n")}\r\n`; // the mark tells Excel that this is UTF-8
}

ITEMS.forEach(loadDecision);
