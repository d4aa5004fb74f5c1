"use strict";

// Sorts and filters a table's rows. A line above it says what is left out, on paper too.
function sortableTable(figure) {
  const [body, search, status] = ["tbody", "input", ".status"].map((s) => figure.querySelector(s));
  const most = Number(figure.dataset.most) || Infinity;
  let trials = null; // the numbers of those that pass the filters of the parallel plot

  function filter() {
    const wanted = search?.value.trim() ?? "";
    const matches = (cell) => cell.textContent.toLowerCase().includes(wanted.toLowerCase());
    let passed = 0;
    for (const row of body.rows) {
      const passes = (!wanted || [...row.cells].some(matches)) && (!trials || trials.has(+row.cells[0].dataset.value));
      row.hidden = !passes || ++passed > most;
    }
    const [some, all] = [passed, body.rows.length].map((count) => count.toLocaleString("en"));
    const filters = [wanted && `“${wanted}”`, trials && "the parallel plot"].filter(Boolean).join(" and ");
    const cut = passed > most ? `The first ${most} are shown.` : "";
    status.textContent = filters ? `Filtered by ${filters}: ${some} of ${all} rows. ${cut}` : cut && `${all} rows. ${cut}`;
  }

  function sort(heading) {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    const compare = (a, b) => {
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // missing values go last
      const byValue = a.dataset.value - b.dataset.value;
      return direction * (byValue || a.textContent.localeCompare(b.textContent, "en", { numeric: true }));
    };
    const at = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[at], b.cells[at])));
    filter();
  }

  for (const button of figure.querySelectorAll("th button")) {
    button.addEventListener("click", () => sort(button.parentElement));
  }
  search?.addEventListener("input", filter);
  if ("trials" in figure.dataset) {
    document.addEventListener("trialsfiltered", ({ detail }) => {
      trials = detail;
      filter();
    });
  }
  filter();
}
