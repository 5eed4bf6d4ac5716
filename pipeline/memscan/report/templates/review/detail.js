// The item on the right, the decisions on it, and the progress line.

const CHOICES = { gap: ["accepted"], foreign: ["accepted"], identifier: ["confirmed", "dismissed"], copy: ["confirmed", "dismissed"], spot: ["withheld"] };
const HINTS = {
  gap: "Not accepted.",
  foreign: "Not accepted, so these files stay out.",
  identifier: "Undecided. If unsure, leave it: only a dismissal lets this file ship.",
  copy: "Undecided. If unsure, leave it: only a dismissal lets this image ship.",
  spot: "Not flagged, so it ships unless you withhold it.",
};
const MOST_DECISIONS_SHOWN = 20;

const ofPerson = (item, person) => item.findings.filter((one) => one.person === person);
const peopleOf = (item) => [...new Set(item.findings.map((one) => one.person))];
let drawnFinding = null;

function drawDetail() {
  $("empty").hidden = Boolean(current);
  $("empty").textContent = ITEMS.length ? "Nothing is left that matches these filters." : "There is nothing to decide: this audit has no finding and no gap.";
  $("item").hidden = $("actions").hidden = !current;
  if (current) {
    for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.split(" ").includes(current.kind);
    drawHeading();
    drawPeople();
    drawNotes();
    drawPictures();
    drawIdentifiers();
    $("files").replaceChildren(...(current.files ?? []).map((line) => element("li", "", line)));
    drawActions();
  }
  if (drawnFinding !== finding) $("detail").scrollTop = 0;
  drawnFinding = finding;
  drawProgress();
}

function drawHeading() {
  const { name, meaning } = DATA.categories[finding.category] ?? {};
  const person = element("bdi", "", finding.person ?? "");
  const titles = {
    gap: ["Gap: ", current.name],
    foreign: ["Foreign files: ", current.name.toLowerCase()],
    identifier: ["Does this text point to ", person, "?"],
    copy: ["Does it copy a real image of ", person, "?"],
    spot: finding.person ? ["Does it copy a real image of ", person, " after all?"] : ["A spot check"],
  };
  $("title").replaceChildren(name ? element("span", `tag ${finding.category}`, name) : "", " ", ...titles[current.kind]);
  const strength = finding.strength ? element("b", finding.strength, `${DATA.strengths[finding.strength]}. `) : "";
  $("sentence").replaceChildren(strength, [finding.sentence, finding.view === "lineup" ? DATA.lineup : meaning].filter(Boolean).join(" "));
  $("remedy").textContent = current.remedy ?? "";
}

function drawPeople() {
  $("matches").hidden = (current.kind === "identifier" ? peopleOf(current) : current.findings).length < 2;
  const buttons = peopleOf(current).map((person) => {
    const own = ofPerson(current, person);
    const state = stateOf(current, own, own.map((one) => one.key));
    const status = state === "undecided" ? element("span", "soft", own[0].strength ?? "") : element("span", state, state);
    const button = element("button", "", shortName(person ?? ""), element("span", "soft", `×${number(own.length)}`), status);
    return Object.assign(button, { ariaCurrent: String(person === finding.person), onclick: () => select(current, own[0]) });
  });
  $("people").replaceChildren(...buttons);
  $("people").scrollLeft = $("people").querySelector("[aria-current=true]").offsetLeft - $("people").clientWidth / 3;
  $("match-number").textContent = `Match ${number(current.findings.indexOf(finding) + 1)} of ${number(current.findings.length)}`;
}

/** All the places that point to the person in view, since a dismissal speaks for them all. */
function drawIdentifiers() {
  const hits = current.kind === "identifier" ? ofPerson(current, finding.person) : [];
  const cells = (hit) => [hit.place, element("mark", "", hit.identifier), hit.kind, hit.subject, hit.reference];
  $("holder").textContent = current.name;
  $("identifiers").replaceChildren(...hits.map((hit) => element("tr", "", ...cells(hit).map((value) => element("td", "", value ?? "")))));
}

function twinsSentence(item) {
  const [files, both] = item.twins.length > 1 ? [`${number(item.twins.length)} other files are`, "all"] : ["Another file is", "both"];
  return item.twins.length ? `${files} identical to ${item.name}, so a decision applies to ${both}: ${some(item.twins)}.` : "";
}

function drawNotes() {
  const notes = [
    ["bad", stateOf(current) === "disputed" && "Reviewers disagree, so it stays out. Their decisions are below. To settle it, confirm or dismiss it, and withdraw the other side's."],
    ...[...current.warnings, ...(finding.warnings ?? [])].map((text) => ["bad", text]),
    ["warn", finding.volume],
    ["warn", finding.part],
    ["warn", twinsSentence(current)],
    ["warn", finding.twins?.length && `The same real image is also stored as ${some(finding.twins)}, and a decision applies there too.`],
  ];
  $("notes").replaceChildren(...notes.filter(([, text]) => text).map(([tone, text]) => element("div", `box ${tone}`, text)));
}

function decisionLine(row, about) {
  const word = row.id.split("-")[0];
  const parts = [row.reviewer && ` by ${row.reviewer}`, row.time && ` at ${row.time}`, about && ` (${about})`, row.reason && `: ${row.reason}`];
  const who = parts.filter(Boolean).join("");
  if (stands(row)) return element("div", "", element("span", word, word.toUpperCase()), who);
  return element("div", "soft", `Withdrawn${row.withdrawn_by && ` by ${row.withdrawn_by}`}: `, element("s", "", word + who));
}

/** The decisions on the finding in view, then those on the item's others. One step on many findings is one line. */
function drawActions() {
  const [lines, people] = [new Map(), new Map(current.findings.map((one) => [one.key, one.person]))];
  for (const key of [finding.key, ...keysOf(current)]) {
    const about = !people.has(key) ? "in another audit" : key !== finding.key && `a match with ${people.get(key)}`;
    for (const row of rowsOf(key)) if (!lines.has(row.id + row.decision + row.reason)) lines.set(row.id + row.decision + row.reason, [row, about]);
  }
  const sorted = [...lines.values()].sort(([a], [b]) => objects(b) - objects(a) || stands(b) - stands(a));
  const hint = stateOf(current) === "undecided" ? HINTS[current.kind] : "";
  $("decision").replaceChildren(hint, ...sorted.slice(0, MOST_DECISIONS_SHOWN).map((line) => decisionLine(...line)));
  $("withdraw").hidden = !keysOf(current).some((key) => standing(key).length);
  const size = currentGroup().length;
  $("group").hidden ||= size < 2;
  $("group-size").textContent = `All ${number(size)} ${current.kind === "copy" ? "of this subject" : "in the list"}:`;
}

function drawProgress() {
  const states = (...kinds) => ITEMS.filter((item) => kinds.includes(item.kind)).map((item) => stateOf(item));
  const count = (all, state) => all.filter((one) => one === state).length;
  const [flagged, spots] = [states("copy", "identifier"), states("spot")];
  const tally = ["undecided", "confirmed", "dismissed", ...["disputed", "withheld"].filter((state) => count(flagged, state))];
  const accepted = (all, noun) => all.length && `${number(count(all, "accepted"))} of ${countOf(all.length, noun)} accepted.`;
  const withheld = spots.length - count(spots, "undecided");
  const parts = [
    flagged.length && `${number(flagged.length)} flagged: ${tally.map((state) => `${number(count(flagged, state))} ${state}`).join(", ")}.`,
    accepted(states("gap"), "gap"),
    accepted(states("foreign"), "group"),
    withheld && `${number(withheld)} withheld.`,
  ];
  $("progress").textContent = parts.filter(Boolean).join(" ");
  $("finished").hidden = spots.length === ITEMS.length || ITEMS.some(isOpen);
  $("unsaved").hidden = !storageFailed;
  $("offer").hidden = !offered.size;
  $("offer-count").textContent = countOf(offered.size, "dismissal or acceptance", "dismissals or acceptances");
}
