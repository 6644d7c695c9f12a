const FILTER_FROM = 8; // rows
const SHORT = 12; // characters: text that takes no more room than a figure
const DAY = /^\d\d? [A-Z][a-z]{2} \d{4}$/;
const words = new Intl.Collator("en", { numeric: true });

function sortBy(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const figure = (row) => parseFloat(text(row).replace(/[,<]/g, ""));
  // Undefined figures come last in either direction.
  const byFigure = (a, b) => isNaN(figure(a)) - isNaN(figure(b)) || sign * (figure(a) - figure(b));
  const day = (row) => (DAY.test(text(row)) ? Date.parse(text(row)) : 0);
  const byText = (a, b) => sign * (day(a) - day(b) || words.compare(text(a), text(b)));
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort(heading.classList.contains("n") ? byFigure : byText));
}

function addFilter(table) {
  const input = Object.assign(document.createElement("input"), {
    type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows", name: "filter",
    autocomplete: "off", // or Back would restore the words without the rows that they chose
  });
  input.addEventListener("input", () => {
    const wanted = input.value.toLowerCase().split(/\s+/);
    for (const row of table.tBodies[0].rows) {
      const text = [...row.querySelectorAll("td:not(.n)")].map((cell) => cell.textContent).join(" ");
      row.hidden = !wanted.every((word) => text.toLowerCase().includes(word));
    }
  });
  table.parentNode.before(input);
}

// The text that comes before a row's figures names it. Every other cell is told its heading.
function labelCells(table) {
  const headings = [...table.tHead.rows[0].cells];
  const names = Math.max(headings.findIndex((heading) => heading.classList.contains("n")), 1);
  for (const cell of table.querySelectorAll("td")) {
    if (cell.cellIndex < names) cell.classList.add("name");
    else cell.dataset.heading = headings[cell.cellIndex].textContent;
    if (cell.textContent.length <= SHORT) cell.classList.add("short");
    if (DAY.test(cell.textContent)) cell.classList.add("day");
  }
}

function stackWideTables() {
  const frames = tables.map((table) => table.parentNode);
  for (const frame of frames) frame.classList.remove("stacked");
  const tooWide = frames.filter((frame) => frame.scrollWidth > frame.clientWidth);
  for (const frame of tooWide) frame.classList.add("stacked");
}

const tables = [...document.querySelectorAll(".table:not(.matrix) table")];
for (const table of tables) {
  for (const button of table.querySelectorAll("th button")) {
    button.addEventListener("click", () => sortBy(table, button.parentNode));
  }
  if (table.tBodies[0].rows.length >= FILTER_FROM) addFilter(table);
  labelCells(table);
}
stackWideTables();
addEventListener("resize", stackWideTables);
addEventListener("toggle", stackWideTables, { capture: true });
