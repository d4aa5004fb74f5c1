"use strict";

// Lines go on a canvas, and axes in an SVG above it. Rows come best first, and the first axis is
// the result. An axis has each row's place (`at`, from 0 to 1, or null) and its value as `text`.
// It returns the function that lays it out again.
function parallelCoordinates(figure, { numbers, axes, branches }) {
  const [TOP, BOTTOM, ABSENT, HEIGHT, LEFT, RIGHT] = [46, 330, 362, 378, 66, 8];
  const [NARROWEST, WIDEST, LETTER] = [72, 176, 7.6]; // pixels
  const LIVE_LINES = 1000; // with more, a drag redraws only when it ends
  const LEAST_ZOOM = 0.65; // on paper, past which the axes go on to another strip
  const [stage, canvas, svg, select, clear, output, readout] =
    [".stage", "canvas", "svg", "select", "button", "output", ".readout"].map((s) => figure.querySelector(s));
  const brushes = new Map(); // by axis: the top and bottom, in pixels
  let rows, shown, kept, xs, chosen;

  const onPaper = () => document.body.classList.contains("paper");
  const height = (at) => (at === null ? ABSENT : BOTTOM - at * (BOTTOM - TOP));
  const yOf = (axis, row) => height(axis.at[row]);
  const cut = (text) => {
    const [letters, half] = [[...text], Math.floor(WIDEST / LETTER / 2) - 1];
    return letters.length <= 2 * half + 1 ? text : `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
  };
  const room = (texts) => Math.min(WIDEST, LETTER * Math.max(...texts.map((text) => text.length)) + 6);

  function add(parent, tag, attributes, text = "") {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return element;
  }

  function layOut() {
    stage.hidden = false;
    for (const strip of figure.querySelectorAll(".strip")) strip.remove();
    const branch = branches[select?.value];
    rows = [...numbers.keys()].filter((row) => !branch || axes[branch.axis].text[row] === branch.value);
    shown = axes.filter((axis, index) =>
      index === 0 || (index !== branch?.axis && rows.some((row) => axis.at[row] !== null)));
    const headings = shown.map((axis) => room(axis.name.split(":").slice(-2)));
    const gaps = shown.slice(1).map((axis, place) =>
      Math.max(NARROWEST, room(axis.ticks.map(([, text]) => text)), (headings[place] + headings[place + 1]) / 2));
    const [needed, margins] = [gaps.reduce((sum, gap) => sum + gap, 0), LEFT + RIGHT + headings.at(-1) / 2];
    const stretch = Math.max(1, (stage.parentElement.clientWidth - margins) / (needed || 1));
    xs = [LEFT];
    for (const gap of gaps) xs.push(xs.at(-1) + gap * stretch);
    const width = Math.floor(needed * stretch + margins);
    const sharpness = Math.min(devicePixelRatio, 16000 / width); // a canvas can be only so wide
    Object.assign(stage.style, { width: `${width}px`, height: `${HEIGHT}px` });
    Object.assign(canvas, { width: width * sharpness, height: HEIGHT * sharpness });
    canvas.getContext("2d").scale(sharpness, sharpness);
    svg.replaceChildren();
    chosen = add(svg, "polyline", { class: "chosen" });
    shown.forEach(drawAxis);
    drawLines();
    if (onPaper() && width > stage.parentElement.clientWidth) cutIntoStrips(width);
  }

  // Pictures of the plot that fit the paper. Each begins with the axis at which the last one ended.
  function cutIntoStrips(width) {
    const [room, lines] = [stage.parentElement.clientWidth, canvas.toDataURL()];
    const span = Math.min(width, room / LEAST_ZOOM);
    for (let left = 0, right = 0; right < width; ) {
      const last = xs.findLastIndex((x) => x + WIDEST / 2 <= left + span);
      right = left + span >= width ? width : xs[last] + 12;
      const strip = add(stage.parentElement, "svg", { class: "strip", viewBox: `${left} 0 ${span} ${HEIGHT}` });
      const box = { x: left, width: right - left, height: HEIGHT, viewBox: `${left} 0 ${right - left} ${HEIGHT}` };
      const lineLayer = add(strip, "svg", box);
      add(lineLayer, "image", { href: lines, width, height: HEIGHT });
      lineLayer.append(svg.firstChild.cloneNode());
      const axesOf = svg.querySelectorAll(".axis");
      xs.forEach((x, place) => left + LEFT <= x + 1 && x < right && strip.append(axesOf[place].cloneNode(true)));
      left = xs[last] - LEFT;
    }
    stage.hidden = true;
  }

  function drawAxis(axis, place) {
    const group = add(svg, "g", { class: "axis", transform: `translate(${xs[place]})` });
    const parts = axis.name.split(":");
    add(group, "text", { class: "group", y: 13 }, cut(parts.at(-2) ?? ""));
    add(add(group, "text", { class: "name", y: 29 }, cut(parts.at(-1))), "title", {}, axis.name);
    add(group, "line", { y1: TOP, y2: BOTTOM });
    const ticks = rows.some((row) => axis.at[row] === null) ? [...axis.ticks, [null, axis.absent]] : axis.ticks;
    for (const [at, text] of ticks) {
      const y = height(at);
      add(group, "line", { x1: -4, y1: y, y2: y });
      add(group, "text", { class: at === null ? "tick absent" : "tick", x: -7, y }, cut(text));
    }
    const brush = add(group, "rect", { class: "brush", x: -6, width: 12 });
    const showBrush = () => {
      const [top, bottom] = brushes.get(axis) ?? [0, 0];
      brush.setAttribute("y", top);
      brush.setAttribute("height", bottom - top);
    };
    showBrush();
    const grip = add(group, "rect", { class: "grip", x: -14, width: 28, y: TOP - 10, height: HEIGHT - TOP + 10 });
    let from = null;
    const follow = (event, last) => {
      if (from === null) return;
      const to = pointer(event)[1];
      if (Math.abs(to - from) < 3) brushes.delete(axis); // a click clears the filter
      else brushes.set(axis, [Math.min(from, to), Math.max(from, to)]);
      showBrush();
      if (last || rows.length <= LIVE_LINES) drawLines();
      if (last) from = null;
    };
    grip.addEventListener("pointerdown", (event) => {
      from = pointer(event)[1];
      grip.setPointerCapture(event.pointerId);
    });
    // Browsers do not all heed touch-action inside an SVG.
    grip.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
    grip.addEventListener("pointermove", (event) => follow(event, false));
    grip.addEventListener("pointerup", (event) => follow(event, true));
    grip.addEventListener("pointercancel", () => (from = null));
  }

  function drawLines() {
    const filters = [...brushes];
    const passes = (row) =>
      filters.every(([axis, [top, bottom]]) => top <= yOf(axis, row) && yOf(axis, row) <= bottom);
    kept = rows.filter(passes);
    const pen = canvas.getContext("2d");
    const stroke = (row, colour, opacity) => {
      Object.assign(pen, { strokeStyle: colour, globalAlpha: opacity });
      pen.beginPath();
      shown.forEach((axis, place) => pen.lineTo(xs[place], yOf(axis, row)));
      pen.stroke();
    };
    pen.clearRect(0, 0, stage.clientWidth, HEIGHT);
    pen.lineWidth = kept.length > LIVE_LINES ? 0.5 : 1; // hairlines are many times quicker
    for (const row of rows.filter((each) => !passes(each)).slice(0, LIVE_LINES)) stroke(row, "#e6e9ee", 0.6);
    for (let rank = kept.length - 1; rank >= 0; rank--) {
      const worse = Math.log1p(rank) / Math.log1p(kept.length); // so that the best stand out of thousands
      const opacity = Math.min(0.9, 7 / Math.sqrt(rank + 1));
      const colour = `hsl(${222 - 22 * worse} 72% ${18 + 62 * worse ** 1.5}%)`;
      stroke(kept[rank], axes[0].at[kept[rank]] === null ? "#e58a8a" : colour, opacity);
    }
    output.textContent = `${kept.length.toLocaleString("en")} of ${numbers.length.toLocaleString("en")} trials`;
    const isFiltered = brushes.size || rows.length < numbers.length;
    const detail = isFiltered ? new Set(kept.map((row) => numbers[row])) : null;
    document.dispatchEvent(new CustomEvent("trialsfiltered", { detail }));
    if (!onPaper() && stage.offsetWidth > stage.parentElement.clientWidth) output.textContent += "; more axes to the right";
    clear.disabled = !brushes.size;
    point(kept[0]);
  }

  function point(row) {
    const none = row === undefined;
    chosen.setAttribute("points", none ? "" : shown.map((axis, place) => [xs[place], yOf(axis, row)]).join(" "));
    if (none) return void (readout.textContent = "No trial passes the filters.");
    const failed = axes[0].at[row] === null;
    const values = axes.filter((axis) => axis.at[row] !== null)
      .map((axis) => `${axis.name.split(":").at(-1)} = ${axis.text[row]}`);
    const remark = failed ? ", which failed" : row === kept[0] ? ", the best of these" : "";
    readout.textContent = `In orange, trial ${numbers[row]}${remark}: ${values.join(", ")}`;
  }

  function pointer(event) {
    const { left, top } = svg.getBoundingClientRect();
    return [event.clientX - left, Math.min(Math.max(event.clientY - top, TOP - 8), HEIGHT - 2)];
  }

  svg.addEventListener("pointermove", (event) => {
    const [x, y] = pointer(event);
    const place = xs.findLastIndex((each) => each <= x);
    if (event.buttons || place < 0 || place >= shown.length - 1) return;
    const share = (x - xs[place]) / (xs[place + 1] - xs[place]);
    let [nearest, least] = [kept[0], 8];
    for (const row of kept) {
      const distance = Math.abs((1 - share) * yOf(shown[place], row) + share * yOf(shown[place + 1], row) - y);
      if (distance < least) [nearest, least] = [row, distance];
    }
    point(nearest);
  });
  svg.addEventListener("pointerleave", () => point(kept[0]));
  const startAfresh = () => {
    brushes.clear();
    layOut();
  };
  select?.addEventListener("change", startAfresh);
  clear.addEventListener("click", startAfresh);
  window.addEventListener("resize", () => onPaper() || layOut());
  layOut();
  return layOut;
}
