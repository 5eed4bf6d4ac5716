// What every part of the page draws with.

const $ = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");
const countOf = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const some = (names, limit = 3) => names.slice(0, limit).join(", ") + (names.length > limit ? ` and ${number(names.length - limit)} more` : "");

/** Text only ever enters the page as text nodes. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** For each name, where the word starts in which it first differs from the name most like it. */
function distinctiveParts(names) {
  const sorted = [...new Set(names)].sort();
  const shared = (name, other = "") => {
    let length = 0;
    while (length < name.length && name[length] === other[length]) length++;
    return length;
  };
  return new Map(
    sorted.map((name, index) => {
      const differs = Math.max(shared(name, sorted[index - 1]), shared(name, sorted[index + 1]));
      const word = /[\p{L}\p{N}]{0,8}$/u.exec(name.slice(0, differs)).index;
      return [name, Math.max(word, differs ? 0 : name.lastIndexOf("/") + 1)];
    }),
  );
}

const DISTINCTIVE = distinctiveParts(DATA.items.flatMap((item) => [item.name, ...item.findings.map((finding) => finding.person ?? "")]));

/** A name on one line. Where it doesn't fit, the part before what tells it apart gives way first. */
function shortName(name) {
  const at = DISTINCTIVE.get(name) ?? 0;
  const parts = [at && element("span", "start", name.slice(0, at)), element("span", "end", name.slice(at))];
  return Object.assign(element("bdi", "name", ...parts.filter(Boolean)), { title: name });
}
