const NUMBER_PATTERN = /^[−+-]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?$/;
const INTERVAL_PATTERN = /^\[([−+]?[\d.]+), ([−+]?[\d.]+)\](?:, )?/;
const FOOTNOTE_MARK_PATTERN = /(?<=^[−+]?[\d.]+)[†‡§*]+$/;

function readText(node) {
  return node?.textContent.replace(/\s+/g, " ").trim() ?? "";
}

// Returns the first and the second line of `cell`. A sign of the matrix gets the name of its effect.
function readCellLines(cell) {
  const effect = cell.matches(".c") && cell.querySelector("button");
  if (effect) return [`${effect.className} (${readText(effect)})`, ""];
  const copy = cell.cloneNode(true);
  const detail = copy.querySelector("small");
  detail?.remove();
  return [readText(copy), readText(detail)];
}

// A column title of the matrix starts with the title of its reading.
function readColumnTitles(table) {
  const [firstRow, secondRow] = table.tHead.rows;
  const titles = [...firstRow.cells].flatMap((cell) => Array(cell.colSpan).fill(readText(cell)));
  return titles.map((title, index) => (secondRow && index ? `${title}: ${readText(secondRow.cells[index - 1])}` : title));
}

// Returns the CSV columns of one table column. An interval becomes `low` and `high`. The rest of a
// second line, and a number's footnote mark, become `detail`.
function splitColumn(title, cells) {
  const lines = cells.map(readCellLines);
  const intervals = lines.map(([, detail]) => detail.match(INTERVAL_PATTERN));
  const details = lines.map(([text, detail]) => `${text.match(FOOTNOTE_MARK_PATTERN) ?? ""} ${detail.replace(INTERVAL_PATTERN, "")}`.trim());
  const extraColumns = [
    [`${title}, low`, ...intervals.map((interval) => interval?.[1] ?? "")],
    [`${title}, high`, ...intervals.map((interval) => interval?.[2] ?? "")],
    [`${title}, detail`, ...details],
  ];
  const values = lines.map(([text]) => text.replace(FOOTNOTE_MARK_PATTERN, ""));
  return [[title, ...values], ...extraColumns.filter((column) => column.slice(1).some(Boolean))];
}

// An apostrophe keeps a spreadsheet from evaluating text as a formula.
function formatCsvField(text = "") {
  if (NUMBER_PATTERN.test(text)) return text.replace("−", "-").replace(/[+,]/g, "");
  if (text === "" || text === "–") return "";
  return `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
}

// The first row's last field holds `note`, so the file names its data and stays rectangular.
function formatCsv(table, note) {
  const rows = [...table.tBodies[0].rows];
  const columns = readColumnTitles(table).flatMap((title, index) => splitColumn(title, rows.map((row) => row.cells[index])));
  // A table leaves a repeated row name blank, but a CSV row must stand alone.
  columns[0].forEach((name, index, names) => (names[index] = name || (index > 1 ? names[index - 1] : "")));
  columns.push(["Table note", note]);
  const lines = columns[0].map((_, rowIndex) => columns.map((column) => formatCsvField(column[rowIndex])).join(","));
  // Excel reads UTF-8 only after a byte order mark.
  return `\ufeff${lines.join("\r\n")}\r\n`;
}

function describeToggles(figure) {
  const values = selectAll("select", figure).map(({ name, value }) => `${name}=${value}`);
  return values.length ? `Toggles: ${values.join(", ")}.` : "";
}

function formatTableNote(figure) {
  const warnings = selectAll("main > .warning").map(readText);
  return [...warnings, readText(figure.querySelector("figcaption")), describeToggles(figure)].join(" ").trim();
}

function createDownloadButton(text, fileName, getContent) {
  const button = createButton(text, () => {
    const href = URL.createObjectURL(new Blob([getContent()], { type: "application/octet-stream" }));
    Object.assign(createElement("a"), { href, download: fileName }).click();
  });
  return Object.assign(button, { ariaLabel: `${text}: download ${fileName}` });
}

function appendButtons(figure, buttons) {
  figure.appendChild(createElement("div", "", "downloads")).append(...buttons);
}

function addDownloadButtons(figure) {
  const stem = figure.id.replace(/^(table|figure)-/, "");
  const buttons = selectAll("table", figure).map((table) => {
    const { follows } = table.dataset;
    const [text, fileName] = follows ? [`CSV of ${follows}`, `${stem}-${follows}.csv`] : ["CSV", `${stem}.csv`];
    return createDownloadButton(text, fileName, () => formatCsv(table, formatTableNote(figure)));
  });
  const latex = figure.querySelector("template.latex");
  if (latex) buttons.push(createDownloadButton("LaTeX", `${stem}.tex`, () => latex.content.textContent));
  const svg = figure.querySelector("svg");
  if (svg) buttons.push(createDownloadButton("SVG", `${stem}.svg`, () => new XMLSerializer().serializeToString(svg)));
  appendButtons(figure, buttons);
}

function addBibtexButtons(figure) {
  const bibtex = figure.querySelector("pre");
  const status = Object.assign(createElement("span"), { role: "status" });
  const copyButton = createButton("Copy BibTeX", async () => {
    try {
      await navigator.clipboard.writeText(bibtex.textContent);
      status.textContent = "Copied.";
    } catch {
      // A page served over HTTP has no clipboard access.
      getSelection().selectAllChildren(bibtex);
      status.textContent = "The browser denied clipboard access. Copy the selected text.";
    }
  });
  appendButtons(figure, [copyButton, createDownloadButton("BibTeX file", "citation.bib", () => bibtex.textContent), status]);
}
