// The finding or gap on the right, and the progress line.

const BY_ENTRY = new Map(); // one synthetic file -> its findings
for (const finding of DATA.findings) {
  if (!BY_ENTRY.has(finding.entry)) BY_ENTRY.set(finding.entry, []);
  BY_ENTRY.get(finding.entry).push(finding);
}

let wholeOf = null; // the partial copy that is shown whole instead of close up

function drawDetail() {
  $("empty").hidden = Boolean(current);
  $("empty").textContent = ITEMS.length ? "Nothing is left that matches these filters." : "There is nothing to decide: this audit has no finding and no gap.";
  $("gap").hidden = !current?.code;
  $("finding").hidden = !current || Boolean(current.code);
  $("actions").hidden = !current;
  if (current) {
    (current.code ? drawGap : drawFinding)(current);
    drawActions(current);
  }
  drawProgress();
}

function drawGap(gap) {
  for (const part of ["name", "sentence", "remedy"]) $(`gap-${part}`).textContent = gap[part];
  $("gap-files").replaceChildren(...gap.files.map((line) => element("li", "", line)));
}

function drawFinding(finding) {
  const category = DATA.categories[finding.category];
  $("finding-category").className = `tag ${finding.category}`;
  const texts = {
    "finding-category": category.name,
    "finding-subject": finding.subject,
    "finding-strength": `${category.meaning} ${finding.strength}`,
    "reference-id": finding.reference,
    "synthetic-id": finding.synthetic,
    "unrelated-id": finding.unrelated ?? "None was found.",
    pose: finding.pose,
  };
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;

  const pictures = { ...finding.pictures };
  const close = Boolean(pictures.alignedRegion) && wholeOf !== finding;
  if (close) Object.assign(pictures, { reference: pictures.referenceRegion, aligned: pictures.alignedRegion });
  Object.assign(pictures, { under: pictures.reference, over: pictures.aligned });
  $("pictures").classList.toggle("close", close);
  $("region").hidden = !pictures.alignedRegion;
  $("region-words").textContent = close ? "Show the whole images" : "Show the region";
  for (const image of $("pictures").querySelectorAll("img")) {
    const source = pictures[image.id] ?? "";
    if (source === (image.getAttribute("src") ?? "") && image.hidden === !source) continue;
    // A new element, because the old one would show the last finding's picture until this one had loaded.
    const fresh = Object.assign(new Image(), { id: image.id, alt: image.alt, hidden: !source });
    if (source) fresh.src = source;
    image.replaceWith(fresh);
  }

  const notes = finding.warnings.map((text) => element("div", "box bad", text));
  const others = BY_ENTRY.get(finding.entry).filter((other) => other.slot !== finding.slot && stateOf(other) !== "dismissed");
  if (others.length) {
    notes.push(element("p", "soft", `This synthetic file has ${countOf(others.length, "other finding")}. It ships only if all are dismissed.`));
  }
  $("notes").replaceChildren(...notes);
}

function drawActions(item) {
  const made = decisions.get(item.slot);
  if (made) {
    const who = [made.reviewer && ` by ${made.reviewer}`, made.time && ` at ${made.time}`, made.reason && `: ${made.reason}`];
    $("decision").replaceChildren(element("span", made.decision, made.decision.toUpperCase()), who.join(""));
  } else {
    const hint = item.code ? "Not accepted." : "Undecided. Compare the fine detail. If unsure, leave it: only a dismissal lets this image ship.";
    $("decision").replaceChildren(hint);
  }
  for (const control of document.querySelectorAll(".for-finding")) control.hidden = Boolean(item.code);
  $("accept").hidden = !item.code;
  $("clear").hidden = $("reason-button").hidden = !made;
  $("group").hidden ||= currentGroup().length < 2;
  $("group-size").textContent = `All ${currentGroup().length.toLocaleString("en")} of this subject:`;
}

function drawProgress() {
  const counts = { undecided: 0, confirmed: 0, dismissed: 0 };
  for (const finding of DATA.findings) counts[stateOf(finding)] += 1;
  const finished = ITEMS.length && ITEMS.every((item) => decisions.has(item.slot));
  $("finished").hidden = !finished;
  const accepted = DATA.gaps.filter((gap) => stateOf(gap) === "accepted").length;
  const findings = Object.entries(counts).map(([state, count]) => `${count.toLocaleString("en")} ${state}`);
  $("progress").textContent =
    (DATA.findings.length ? `${countOf(DATA.findings.length, "finding")}: ${findings.join(", ")}. ` : "") +
    (DATA.gaps.length ? `${accepted} of ${countOf(DATA.gaps.length, "gap")} accepted.` : "");
  $("last").hidden = !steps.length;
  $("last-words").textContent = `You ${steps.at(-1)?.words}.`;
  $("unsaved").hidden = !storageFailed;
}

function blink(on) {
  $("compare").classList.toggle("blinking", on);
  $("blink").ariaPressed = String(on);
}

function slide(step) {
  $("slider").valueAsNumber += step;
  $("compare").style.setProperty("--split", `${$("slider").value}%`);
  blink(false);
}

function toggleWhole() {
  wholeOf = wholeOf === current ? null : current;
  drawDetail();
}

const toggleBlink = () => blink($("blink").ariaPressed !== "true");
const toggleSize = () => $("pictures").classList.toggle("large");

$("slider").oninput = () => slide(0);
$("region-button").onclick = toggleWhole;
$("blink").onclick = toggleBlink;
for (const frame of document.querySelectorAll(".frame")) {
  frame.onclick = () => {
    toggleSize();
    frame.scrollIntoView({ block: "center" });
  };
}
