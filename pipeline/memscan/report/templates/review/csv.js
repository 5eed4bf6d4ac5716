// The decisions file, written and read. docs/release.md gives its rules, and release/decisions.py has the last word.

const FORMULA = new RegExp(DATA.formulaStart);
const cell = (text) => `"${(FORMULA.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

/** What nobody has decided gets an empty row, so that the review can be finished in a spreadsheet. */
function decisionsCsv() {
  const about = new Map([...decisions.keys()].map((key) => [key, {}])); // those of other audits are passed on too
  for (const item of ITEMS) {
    for (const finding of item.findings) {
      const names = { subject: finding.subject, synthetic_id: finding.synthetic, reference_id: finding.reference };
      about.delete(finding.key); // so that the rows come in the list's order
      about.set(finding.key, { category: finding.category, ...names });
    }
  }
  const rows = [...about].flatMap(([key, names]) => {
    const empty = LISTED.has(key) && !standing(key).length ? [{}] : [];
    return [...rowsOf(key), ...empty].map((row) => ({ ...row, ...names, key, format_version: String(DATA.formatVersion) }));
  });
  const lines = [DATA.columns, ...rows.map((row) => DATA.columns.map((column) => cell(row[column] ?? "")))];
  return `\ufeff${lines.join("\r\n")}\r\n`; // the mark tells Excel that this is UTF-8
}

class BadFile extends Error {}

const plainTitle = (title) => title.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

/** The cells of the row that starts at `start`, and where the next one starts. Null after a stray or unclosed quote. */
function rowAt(text, start, delimiter) {
  const pattern = new RegExp(` *(?:"([^"]*(?:""[^"]*)*)"|(?![ "])([^${delimiter}\\r\\n]*))([${delimiter}]|\\r\\n?|\\n|$)`, "y");
  pattern.lastIndex = start;
  for (const cells = []; ; ) {
    const [whole, quoted, bare, end] = pattern.exec(text) ?? [];
    if (whole === undefined) return null;
    cells.push((quoted?.replaceAll('""', '"') ?? bare).trim());
    if (end !== delimiter) return { cells, next: pattern.lastIndex };
  }
}

function headerIn(line) {
  if (!DATA.required.every((name) => line.toLowerCase().includes(name))) return undefined;
  return [...DATA.delimiters]
    .map((delimiter) => ({ delimiter, titles: rowAt(line, 0, delimiter)?.cells.map(plainTitle) ?? [] }))
    .find(({ titles }) => DATA.required.every((name) => titles.includes(name)));
}

/** [{key, ...row}] of one file, or of several joined end to end. Throws BadFile, in words for the reviewer. */
function parseDecisions(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes).replaceAll("\ufeff", "");
  } catch {
    throw new BadFile("It is not UTF-8 text. If it comes from a spreadsheet, save it as “CSV UTF-8”.");
  }
  const [rows, lines] = [[], /[^\r\n]*(\r\n?|\n|$)/y];
  let header;
  for (let start = 0, number = 1; start < text.length; number++) {
    lines.lastIndex = start;
    const [line] = lines.exec(text);
    const found = headerIn(line);
    header = found ?? header;
    if (found || !header) {
      start += line.length;
      continue;
    }
    const { cells, next } = rowAt(text, start, header.delimiter) ?? {};
    if (!cells) throw new BadFile(`Row ${number} has a stray or unclosed quote.`);
    if (cells.slice(header.titles.length).join("")) throw new BadFile(`Row ${number} has more cells than the header.`);
    const values = DATA.columns.map((column) => [column, cells[header.titles.indexOf(plainTitle(column))] ?? ""]);
    rows.push(decisionIn(Object.fromEntries(values), (cause) => new BadFile(`Row ${number}: ${cause}.`)));
    start = next;
  }
  if (!header) throw new BadFile(`It is not a decisions file, which has the columns ${DATA.required.join(", ")}.`);
  return rows.filter(Boolean);
}

function decisionIn(cells, bad) {
  if (!new RegExp(`^([1-${DATA.formatVersion}]([.,]0*)?)?$`).test(cells.format_version)) {
    throw bad(`its format_version is “${cells.format_version}”, and this page reads up to ${DATA.formatVersion}`);
  }
  let [decision, key, id] = [cells.decision, cells.key, cells.id].map((text) => text.toLowerCase());
  const empty = ["", "undecided"].includes(decision);
  if (empty && /^(dismissed|accepted)/.test(id)) decision = "withdrawn";
  else if (empty || (decision === "withdrawn" && !id)) return null;
  const kind = DATA.kinds.find(({ pattern }) => new RegExp(`^${pattern}$`).test(key));
  if (!kind) throw bad("the key is missing or was altered");
  const text = (column) => (FORMULA.test(cells[column]) ? cells[column].replace(/^'/, "") : cells[column]);
  const row = { key, id, decision, reason: text("reason"), reviewer: text("reviewer"), time: text("time"), withdrawn_by: "" };
  if (!stands(row)) return { ...row, withdrawn_by: text("withdrawn_by") };
  if (!kind.choices.includes(decision)) throw bad(`“${cells.decision}” is no decision here: write ${kind.choices.join(", ")} or nothing`);
  if (allows(row) && !(row.reason && row.reviewer)) throw bad(`nothing can be ${decision} without a reason and a reviewer`);
  return id.startsWith(`${decision}-`) ? row : { ...row, id: `${decision}-by-${row.reviewer}`.toLowerCase() };
}
