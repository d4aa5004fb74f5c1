"use strict";

const dataOf = (figure) => JSON.parse(figure.querySelector("script").textContent);

function sortRows(heading) {
  const body = heading.closest("table").tBodies[0];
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
}

for (const figure of document.querySelectorAll("figure.table")) {
  for (const button of figure.querySelectorAll("th button")) {
    button.addEventListener("click", () => sortRows(button.parentElement));
  }
  figure.querySelector("input")?.addEventListener("input", ({ target }) => {
    const wanted = target.value.toLowerCase();
    for (const row of figure.querySelector("tbody").rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  });
}

// Inside a notebook's frame, a plain link would load the notebook there.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

for (const figure of document.querySelectorAll("figure.parallel")) {
  parallelCoordinates(figure, dataOf(figure));
}

for (const figure of document.querySelectorAll("figure.chart")) {
  const { data, layout } = dataOf(figure);
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger scrolls the page
  const config = JSON.parse(document.getElementById("plotly-config").textContent);
  Plotly.newPlot(figure.querySelector(".plot"), data, layout, config);
}

if (document.body.classList.contains("single") && window.frameElement) {
  const fit = () => (window.frameElement.style.height = `${document.body.offsetHeight + 2}px`);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(document.body);
}
