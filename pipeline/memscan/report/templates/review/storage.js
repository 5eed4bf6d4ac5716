// Decisions in this browser's storage, which other evidence sites share. It holds hashes, and no id or pixel.

const PREFIX = `memscan/${DATA.formatVersion}/`;
const FIELDS = ["id", "decision", "reason", "reviewer", "time", "withdrawn_by"];
const SITE = DATA.site.slice(0, 8);
const OWN = `${PREFIX}${SITE}/`; // before keys that this site doesn't list, which came in a colleague's file
const LISTED = new Set(ITEMS.flatMap((item) => item.findings.map((finding) => finding.key)));

// Room is short, so a listed key's hashes are cut, and a row is an array: its fields, then the sites that use it.
const slotOf = (key) => (LISTED.has(key) ? PREFIX + key.replace(/([0-9a-f]{12})[0-9a-f]{52}/g, "$1") : OWN + key);
const KEY_IN = new Map([...LISTED].map((key) => [slotOf(key), key]));
const keyIn = (slot) => (slot.startsWith(OWN) ? slot.slice(OWN.length) : KEY_IN.get(slot));
const WRITTEN_WITH = new Map(decisions); // from the file that this site was written with
const offered = new Map(); // key -> dismissals and acceptances made on another site, which count only if asked for
let storageFailed = false;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    storageFailed = true;
    return null;
  }
}

function stored(slot) {
  const packed = withStorage((storage) => JSON.parse(storage.getItem(slot))) ?? [];
  return packed.map((cells) => ({ ...Object.fromEntries(FIELDS.map((field, n) => [field, cells[n]])), sites: cells.slice(FIELDS.length) }));
}

function store(key) {
  const [slot, rows] = [slotOf(key), rowsOf(key)];
  const before = stored(slot);
  const sitesOf = (row) => new Set([SITE, ...(before.find((other) => sameRow(row, other))?.sites ?? [])]);
  const others = before
    .map((row) => ({ ...row, sites: row.sites.filter((site) => site !== SITE) }))
    .filter((row) => row.sites.length && !rows.some((own) => own.id === row.id));
  const kept = [...rows.map((row) => ({ ...row, sites: sitesOf(row) })), ...others];
  withStorage((storage) => {
    storage.removeItem(slot); // if there is no room for the new rows, the old ones must not come back
    if (kept.length) storage.setItem(slot, JSON.stringify(kept.map((row) => [...FIELDS.map((field) => row[field]), ...row.sites])));
  });
}

/**
 * Another site's dismissal may have been withdrawn since, in a way that this browser never saw. So it is taken
 * unasked only where somebody objects, which shows the dispute and ships nothing.
 */
function recall(slot) {
  const key = keyIn(slot);
  // Storage has all that this page did, unless it failed. Reading it afresh also follows another tab's undo.
  const known = storageFailed ? rowsOf(key) : (WRITTEN_WITH.get(key) ?? []);
  const rows = joined([...known, ...stored(slot)]);
  const doubtful = (row) => allows(row) && row.sites && !row.sites.includes(SITE) && !rows.some(objects);
  setRows(key, rows.filter((row) => !doubtful(row)));
  if (rows.some(doubtful) && !rowsOf(key).some(allows)) offered.set(key, rows.filter(doubtful));
  else offered.delete(key);
}

for (const slot of withStorage(Object.keys) ?? []) if (keyIn(slot)) recall(slot);
