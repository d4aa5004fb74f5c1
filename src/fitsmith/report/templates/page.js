"use strict";

const dataOf = (figure) => JSON.parse(figure.querySelector("script").textContent);

const figures = (kind) => [...document.querySelectorAll(`figure.${kind}`)];

for (const figure of figures("table:has(table)")) sortableTable(figure);
for (const figure of figures("threshold")) thresholdSlider(figure, dataOf(figure));
const redraws = figures("parallel").map((figure) => parallelCoordinates(figure, dataOf(figure)));

// Inside a notebook's frame, a plain link would load the notebook there.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

for (const figure of figures("chart")) {
  const { data, layout } = dataOf(figure);
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false; // a finger scrolls the page
  const config = JSON.parse(document.getElementById("plotly-config").textContent);
  Plotly.newPlot(figure.querySelector(".plot"), data, layout, config);
}

// Paper cannot scroll. The page is laid out at its width beforehand, as plots must be drawn again.
function layOutFor(paper) {
  if (document.body.classList.contains("paper") === paper) return;
  document.body.classList.toggle("paper", paper);
  for (const table of document.querySelectorAll(".scroll > table")) {
    table.style.zoom = "";
    const room = table.parentElement.clientWidth / table.offsetWidth;
    if (paper && room < 1) table.style.zoom = 0.95 * room; // text does not shrink exactly in step
  }
  for (const plot of document.querySelectorAll(".plot")) Plotly.relayout(plot, { autosize: true, width: null });
  for (const redraw of redraws) redraw();
}
// Chromium switches the medium back and forth during one print, so the two events have the last word.
const printing = matchMedia("print");
let isPrinting = false;
const follow = (event) => {
  if (event?.type.endsWith("print")) isPrinting = event.type === "beforeprint";
  layOutFor(isPrinting || printing.matches);
};
printing.addEventListener("change", follow);
for (const type of ["beforeprint", "afterprint"]) window.addEventListener(type, follow);
follow();

if (document.body.classList.contains("single") && window.frameElement) {
  const fit = () => (window.frameElement.style.height = `${document.body.offsetHeight + 2}px`);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(document.body);
}
