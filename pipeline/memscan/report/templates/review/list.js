// The list on the left. Only the rows in view exist in the page, so its length costs nothing.

const ROW_HEIGHT = 28;
const $ = (id) => document.getElementById(id);
const countOf = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Text only ever enters the page through textContent. */
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

let shown = []; // the items that pass the filters
let rows = []; // the same, with a heading before each group: {item, group, heading}
let current = null;

function applyFilters() {
  const [text, category, state] = [$("search").value.trim().toLowerCase(), $("category").value, $("state").value];
  shown = ITEMS.filter(
    (item) =>
      (!category || item.category === category) &&
      (!state || stateOf(item) === state) &&
      (!text || [item.subject, item.synthetic, item.reference, item.name].some((name) => name?.toLowerCase().includes(text))),
  );
  rows = [];
  let group = null;
  for (const item of shown) {
    if (!group || group[0].subject !== item.subject) {
      group = [];
      rows.push({ item, group, heading: true });
    }
    group.push(item);
    rows.push({ item, group, heading: false });
  }
  $("rows").style.height = `${rows.length * ROW_HEIGHT}px`;
  $("shown").textContent = `Showing ${shown.length.toLocaleString("en")} of ${ITEMS.length.toLocaleString("en")}, worst subject first`;
  select(shown.includes(current) ? current : (shown[0] ?? null));
}

const currentRow = () => rows.findIndex((row) => row.item === current && !row.heading);
const currentGroup = () => rows[currentRow()].group;

function select(item) {
  current = item;
  const [list, top] = [$("list"), currentRow() * ROW_HEIGHT];
  list.scrollTop = Math.max(Math.min(list.scrollTop, top - 2 * ROW_HEIGHT), top + 3 * ROW_HEIGHT - list.clientHeight);
  drawList();
  drawDetail();
}

function drawList() {
  const first = Math.floor($("list").scrollTop / ROW_HEIGHT);
  const inView = rows.slice(first, first + Math.ceil($("list").clientHeight / ROW_HEIGHT) + 1);
  $("rows").replaceChildren(...inView.map((row, index) => drawRow(row, first + index)));
}

function drawRow({ item, group, heading }, index) {
  const row = element("div", heading ? "row heading" : "row");
  Object.assign(row.style, { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
  row.onclick = () => select(item);
  if (heading) {
    const open = group.filter((member) => stateOf(member) === "undecided").length;
    row.append(element("bdi", "", item.code ? "Gaps" : item.subject), element("span", "soft", open ? `${open} to decide` : "done"));
    return row;
  }
  const state = stateOf(item);
  row.role = "option";
  row.ariaSelected = String(item === current);
  row.title = item.synthetic ?? item.name;
  row.append(
    element("span", `tag ${item.category}`, item.category.split("_")[0]),
    element("bdi", "", row.title),
    element("span", state, state === "undecided" ? "" : state),
  );
  return row;
}

$("list").onscroll = window.onresize = drawList;
for (const filter of ["search", "category", "state"]) $(filter).oninput = applyFilters;
