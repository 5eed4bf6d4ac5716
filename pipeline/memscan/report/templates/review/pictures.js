// A finding's pictures. A figure without one is left out, so that no picture ever stands in for another.

// Figures in their order, by role and heading, for each view.
const USUAL_END = { shipped: "Synthetic, as it would ship", other0: "A stranger, for scale", layercam: "LayerCAM: what the model weighs, not where they agree" };
const VIEWS = {
  whole: { reference: "Real training image", aligned: "Synthetic, lined up with it", sheet: "Its place in the sheet", over: "One over the other", windows: "Where they match", ...USUAL_END },
  get region() {
    return { ...this.whole, reference: "Real: the region, enlarged", aligned: "Synthetic: the same region" };
  },
  lineup: {
    aligned: "Synthetic, lined up",
    reference: "Real: this person",
    other0: "Another person",
    other1: "Another person",
    other2: "Another person",
    over: "One over the other",
    sharp: "Real, in full detail",
    sheet: "Its place in the sheet",
    shipped: "As it would ship",
    layercam: "LayerCAM: what the model weighs",
  },
  alone: { reference: "Real training image", shipped: "Synthetic, as it would ship" },
};

const FIGURES = [...$("pictures").children];
let wholeOf = null; // the partial copy that is shown whole instead of close up
let picturesMissing = false;
let drawnPictures = {};

function drawPictures() {
  const pictures = { ...finding.pictures };
  const close = Boolean(pictures.alignedRegion) && wholeOf !== finding;
  const view = close ? "region" : (finding.view ?? "alone");
  if (drawnPictures.finding === finding && drawnPictures.view === view) return;
  drawnPictures = { finding, view };
  if (close) Object.assign(pictures, { reference: pictures.referenceRegion, aligned: pictures.alignedRegion });
  if (pictures.aligned) Object.assign(pictures, { under: pictures.reference, over: pictures.aligned });
  $("region").hidden = !pictures.alignedRegion;
  $("region-words").textContent = close ? "Show the whole images" : "Show the region";
  $("pictures").dataset.view = view;

  if (pictures.sheet) {
    $("panel").setAttribute("viewBox", `0 0 ${finding.sheetSize[1]} ${finding.sheetSize[0]}`);
    for (const [name, value] of Object.entries(finding.box)) $("panel").firstChild.setAttribute(name, value);
  }
  $("samples").replaceChildren(...(finding.samples ?? []).map(sampleFigure));

  const roles = Object.keys(VIEWS[view]);
  const others = Object.fromEntries((finding.others ?? []).map((name, index) => [`other${index}`, name]));
  const captions = { reference: finding.reference, aligned: finding.pose, shipped: finding.synthetic, ...others };
  for (const figure of FIGURES) {
    const { role } = figure.dataset;
    figure.hidden = !(roles.includes(role) && pictures[role]);
    figure.style.order = roles.indexOf(role);
    figure.querySelector("h3").textContent = figure.querySelector("h3").title = VIEWS[view][role] ?? "";
    figure.querySelector("figcaption bdi")?.replaceChildren(captions[role] ?? "");
    for (const image of figure.querySelectorAll("img")) {
      // A new element, because the old one would show the last finding's picture until this one had loaded.
      const fresh = Object.assign(new Image(), { id: image.id, alt: image.alt, onerror: reportMissing });
      if (!figure.hidden) fresh.src = pictures[image.id];
      image.replaceWith(fresh);
    }
  }
}

function sampleFigure([name, src]) {
  const image = Object.assign(new Image(), { alt: name, onerror: reportMissing, src });
  return element("figure", "", element("div", "frame", image), element("figcaption", "", element("bdi", "", name)));
}

function reportMissing() {
  this.hidden = picturesMissing = true;
  $("missing").hidden = false;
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
  wholeOf = wholeOf === finding ? null : finding;
  drawDetail();
}

const toggleBlink = () => blink($("blink").ariaPressed !== "true");
const toggleSize = () => $("pictures").classList.toggle("large");

$("slider").oninput = () => slide(0);
for (const frame of document.querySelectorAll(".frame")) {
  frame.onclick = () => {
    toggleSize();
    frame.scrollIntoView({ block: "center" });
  };
}
