const FILTER_FROM = 8; // rows
const words = new Intl.Collator("en", { numeric: true });

function sortBy(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const figure = (row) => parseFloat(text(row).replaceAll(",", ""));
  // Undefined figures come last in either direction.
  const byFigure = (a, b) => isNaN(figure(a)) - isNaN(figure(b)) || sign * (figure(a) - figure(b));
  const byText = (a, b) => sign * words.compare(text(a), text(b));
  const body = table.tBodies[0];
  body.append(...[...body.rows].sort(heading.classList.contains("n") ? byFigure : byText));
}

function addFilter(table) {
  const input = Object.assign(document.createElement("input"), {
    type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows", name: "filter",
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

for (const table of document.querySelectorAll("table")) {
  for (const heading of table.tHead.rows[0].cells) {
    heading.addEventListener("click", () => sortBy(table, heading));
  }
  if (table.tBodies[0].rows.length >= FILTER_FROM) addFilter(table);
}
