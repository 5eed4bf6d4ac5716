// The list on the left. Only the rows in view exist in the page, so its length costs nothing.

const ROW_HEIGHT = 28;
const SECTIONS = { gap: "Gaps", foreign: "Foreign files", identifier: "Identifiers", copy: "Weakest first", spot: "Closest not flagged" };

let shown = []; // the items that pass the filters
let rows = []; // the same, with a heading before each group: {item, heading}
let current = null; // the item on the right
let finding = null; // the one of its findings that is shown

/** A copy is listed under the person whom it matches most strongly. */
const personOf = (item) => (item.kind === "copy" ? item.findings[0].person : "");
const sameGroup = (a, b) => a.kind === b.kind && personOf(a) === personOf(b);
const currentGroup = () => shown.filter((item) => sameGroup(item, current));
const weakestFirst = () => $("order").value === "weakest";
const sameHeading = (a, b) => (weakestFirst() ? a.kind === b.kind : sameGroup(a, b));
const namesIn = (item) => [item.name, ...item.twins, ...item.findings.flatMap((one) => [one.person, one.synthetic, one.reference, one.identifier, one.place])];

const WEAKEST_FIRST = (() => {
  const ranks = ["strong", "moderate", "weak"];
  const weaker = ({ findings: [a] }, { findings: [b] }) => ranks.indexOf(b.strength) - ranks.indexOf(a.strength) || a.score - b.score;
  const copies = ITEMS.filter((item) => item.kind === "copy").sort(weaker).values();
  return ITEMS.map((item) => (item.kind === "copy" ? copies.next().value : item));
})();

function applyFilters() {
  const text = $("search").value.trim().toLowerCase();
  const [category, strength, state] = ["category", "strength", "state"].map((menu) => $(menu).value);
  shown = (weakestFirst() ? WEAKEST_FIRST : ITEMS).filter(
    (item) =>
      (!category || item.findings[0].category === category || item.kind === category) &&
      (!strength || item.findings[0].strength === strength) &&
      (!state || (state === "open" ? isOpen(item) : stateOf(item) === state)) &&
      (!text || namesIn(item).some((name) => name?.toLowerCase().includes(text))),
  );
  rows = shown.flatMap((item, index) => [...(index && sameHeading(item, shown[index - 1]) ? [] : [{ item, heading: true }]), { item }]);
  $("rows").style.height = `${rows.length * ROW_HEIGHT}px`;
  $("shown").textContent = `Showing ${number(shown.length)} of ${number(ITEMS.length)}`;
  select(shown.includes(current) ? current : (shown[0] ?? null));
}

/** An item opens on the finding that most needs a look: a disputed one, a confirmed one, or else an undecided one. */
function select(item, wanted = item?.findings.includes(finding) ? finding : null) {
  const first = (state) => item.findings.find((one) => stateOf(item, [one], [one.key]) === state);
  current = item;
  finding = item && (wanted ?? first("disputed") ?? first("confirmed") ?? first("undecided") ?? item.findings[0]);
  const [list, top] = [$("list"), rows.findIndex((row) => row.item === item && !row.heading) * ROW_HEIGHT];
  drawDetail();
  list.scrollTop = Math.max(Math.min(list.scrollTop, top - 2 * ROW_HEIGHT), top + 3 * ROW_HEIGHT - list.clientHeight);
  drawList();
}

function drawList() {
  const first = Math.floor($("list").scrollTop / ROW_HEIGHT);
  const inView = rows.slice(first, first + Math.ceil($("list").clientHeight / ROW_HEIGHT) + 1);
  const drawn = inView.map(({ item, heading }, index) => {
    const row = (heading ? headingRow : itemRow)(item);
    Object.assign(row.style, { top: `${(first + index) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
    row.onclick = () => select(item);
    return row;
  });
  $("rows").replaceChildren(...drawn);
}

/** It counts what the filters hide too, and images listed under other people that also match this one. */
function headingRow(item) {
  const person = weakestFirst() ? "" : personOf(item);
  const concerns = (other) => other.kind === item.kind && (!person || other.findings.some((one) => one.person === person));
  const open = ITEMS.filter((other) => concerns(other) && isOpen(other)).length;
  const status = item.kind === "spot" ? "optional" : open ? `${number(open)} to decide` : "done";
  return element("div", "row heading", shortName(person || SECTIONS[item.kind]), element("span", "soft", status));
}

function itemRow(item) {
  const [state, { category, strength }] = [stateOf(item), item.findings[0]];
  const status = state === "undecided" ? element("span", `soft ${strength ?? ""}`, strength ?? "") : element("span", state, state);
  const twins = item.twins.length ? element("span", "soft", `+${number(item.twins.length)}`) : "";
  const tag = element("span", `tag ${category}`, item.kind === "copy" ? category.split("_")[0] : item.kind.replace("identifier", "text"));
  return Object.assign(element("div", "row", tag, shortName(item.name), twins, status), { role: "option", ariaSelected: String(item === current) });
}

$("list").onscroll = window.onresize = drawList;
for (const filter of $("filters").querySelectorAll("input, select")) filter.oninput = applyFilters;
