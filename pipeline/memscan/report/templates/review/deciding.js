// Deciding the item in view, or its whole group, and the question that comes first.

const VERBS = { confirmed: "Confirm", dismissed: "Dismiss", accepted: "Accept", withheld: "Withhold" };
const EFFECTS = {
  confirmed: "What is confirmed stays out of the release.",
  foreign: "Every file of this group then ships, though the scan could not judge it.",
  withheld: "What is withheld stays out of the release.",
  dismissed: "A file goes back into the release once all its findings are dismissed.",
  accepted: "The release may then be signed off in spite of this gap.",
};

const namesOf = (item) => some([item.name, ...item.twins], 2);
const keysIn = (findings) => [...new Set(findings.map((one) => one.key))];

function decide(decision) {
  if (!current || !CHOICES[current.kind].includes(decision)) return;
  const [item, objection, { person }] = [current, objects({ decision }), finding];
  // One confirmation settles an image, while a dismissal speaks for one person's matches.
  const findings = decision === "dismissed" ? ofPerson(item, person) : [finding];
  const earlier = keysIn(findings).flatMap(standing);
  const opposed = (row) => objects(row) !== objection;
  const save = ({ reason = "", settle = false, everyone = false }) => {
    const keys = keysIn(everyone ? item.findings.filter((one) => findings.includes(one) || !rowsOf(one.key).some(objects)) : findings);
    const part = decision === "dismissed" && keys.length < item.findings.length ? `the matches with ${person} of ` : "";
    record(`${decision} ${part}${namesOf(item)}`, keys, decision, reason, (row) => isOwn(row) || (settle && opposed(row)));
    moveOn();
  };
  // Only the safe choice, on something that nobody has decided, goes through without a question.
  if (objection && reviewerName() && !earlier.length) return save({});
  const others = decision === "dismissed" ? peopleOf(item).length - 1 : 0;
  const what = findings.length > 1 || others ? `its ${countOf(findings.length, "match", "matches")} with ${person}` : item.name;
  const opponents = [...new Set(earlier.filter((row) => opposed(row) && !isOwn(row)).map((row) => row.reviewer || "a reviewer"))];
  ask(save, {
    title: `${VERBS[decision]} ${what}?`,
    decision,
    cautions: [twinsSentence(item), ...cautionsFor(decision, others ? item.findings : findings)],
    earlier,
    reason: earlier.find((row) => isOwn(row) && row.decision === decision)?.reason,
    settle: opponents.length && `Settle it: withdraw the decision of ${some(opponents)}, which stays on record. Otherwise both stand, and it stays out.`,
    everyone: others && `Dismiss its matches with ${countOf(others, "other person", "other people")} too.`,
  });
}

/** It never withdraws anybody else's decision, and never dismisses what somebody has objected to. */
function decideGroup(decision) {
  if (!current || !CHOICES[current.kind].includes(decision) || !["confirmed", "dismissed"].includes(decision)) return;
  const [group, person] = [currentGroup(), personOf(current)];
  const reached = group.filter((item) => decision === "confirmed" || !keysOf(item).flatMap(rowsOf).some(objects));
  const findings = reached.flatMap((item) => (decision === "confirmed" ? item.findings.slice(0, 1) : person ? ofPerson(item, person) : item.findings));
  const what = countOf(reached.length, "file") + (person && ` listed under ${person}`);
  const disputed = findings.filter(({ key }) => decision === "confirmed" && rowsOf(key).some((row) => allows(row) && !isOwn(row))).length;
  const twins = reached.flatMap((item) => item.twins);
  const save = ({ reason }) => {
    const fresh = keysIn(findings).filter((key) => !standing(key).some((row) => isOwn(row) && row.decision === decision));
    record(`${decision} ${what}`, fresh, decision, reason, isOwn);
    moveOn();
  };
  const cautions = [
    ...cautionsFor(decision, findings),
    twins.length && `This also applies to ${countOf(twins.length, "identical file")}: ${some(twins)}.`,
    group.length > reached.length && `This leaves out ${countOf(group.length - reached.length, "file")} that somebody has confirmed.`,
    disputed && `${countOf(disputed, "file")} that another reviewer dismissed will be in dispute, and stay out.`,
  ];
  ask(save, { title: `${VERBS[decision]} ${what}?`, decision, cautions });
}

function cautionsFor(decision, findings) {
  if (decision !== "dismissed") return [];
  const exact = findings.filter((one) => one.category === "exact_duplicate").length;
  const unseen = findings.filter((one) => one.pictures && (picturesMissing || !one.pictures.aligned)).length;
  return [exact && `This includes ${countOf(exact, "exact duplicate")}.`, unseen && `The pictures are missing for ${countOf(unseen, "match", "matches")}.`];
}

/** Withdraw your own decisions. Somebody else's go only from one item at a time, and after a question. */
function withdraw(wholeGroup = false) {
  if (!current) return;
  const keys = (wholeGroup ? currentGroup() : [current]).flatMap(keysOf).filter((key) => standing(key).length);
  const rows = keys.flatMap(standing);
  const ownOnly = wholeGroup || (reviewerName() && rows.some(isOwn));
  const what = wholeGroup ? `your decisions on ${countOf(currentGroup().length, "file")}` : `${ownOnly ? "your" : "every"} decision on ${namesOf(current)}`;
  const save = () => {
    takeStep(`withdrew ${what}`, keys, (key) => withdrawing(key, (row) => !ownOnly || isOwn(row)));
    applyFilters();
  };
  if (!rows.length) return;
  if (ownOnly && !wholeGroup) save();
  else ask(save, { title: `Withdraw ${what}?`, earlier: wholeGroup ? [] : rows });
}

function ask(save, { title, decision, cautions = [], earlier = [], reason = "", settle, everyone }) {
  $("ask-title").textContent = title;
  const effect = EFFECTS[decision && current.kind === "foreign" ? "foreign" : decision] ?? "A withdrawn decision no longer counts, and stays in the decisions file.";
  $("ask-effect").replaceChildren(effect, ...cautions.filter(Boolean).map((text) => element("b", "", ` ${text}`)));
  const distinct = new Map(earlier.map((row) => [row.id + row.reason, row]));
  $("ask-earlier").replaceChildren(...[...distinct.values()].slice(0, MOST_DECISIONS_SHOWN).map((row) => decisionLine(row)));
  $("ask-name").value = $("reviewer").value;
  $("ask-reason").value = reason;
  $("ask-reason").parentElement.hidden = !decision;
  $("ask-reason").required = Boolean(decision) && !objects({ decision });
  $("ask-reason-label").textContent = $("ask-reason").required ? "Reason, for the sign-off record" : "Reason (optional)";
  for (const [name, words] of Object.entries({ settle, everyone })) {
    $(`ask-${name}`).checked = false;
    $(`ask-${name}`).parentElement.hidden = !words;
    $(`ask-${name}`).nextElementSibling.textContent = words;
  }
  $("ask-form").onsubmit = (event) => {
    event.preventDefault();
    $("ask").close();
    document.activeElement.blur();
    $("reviewer").value = $("ask-name").value.trim();
    save({ reason: $("ask-reason").value.trim(), settle: $("ask-settle").checked, everyone: $("ask-everyone").checked });
  };
  $("ask").showModal();
  $(!reviewerName() ? "ask-name" : decision ? "ask-reason" : "ask-save").focus();
}

function nextOpen() {
  const at = shown.indexOf(current);
  return [...shown.slice(at + 1), ...shown.slice(0, at)].find(isOpen);
}

/** To the item's next person while it is undecided, and then to the next open item. */
function moveOn() {
  if (current.kind === "spot") current = shown[shown.indexOf(current) + 1] ?? current;
  else if (stateOf(current) === "undecided") finding = null;
  else current = nextOpen() ?? current;
  applyFilters();
}
