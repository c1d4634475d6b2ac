// A chart over time, drawn again whenever its width changes.

import { fill, h, svg } from "../dom.js";
import { number, roundStep } from "../format.js";

const MARGIN = { left: 52, right: 12, top: 8 };
// Pixels for each label on the axes, and for each character of one.
const ROOM = { time: 62, value: 44, character: 7 };

/**
 * `draw(figure)` takes:
 *   span, range: [start, end] of time, and [low, high] of the values.
 *   clock:       finds and labels the times.
 *   isStacked:   leaves those labels to a chart below.
 *   marks:       (pen) => SVG elements.
 *   describe:    (t) => [the nearest time that has a value, text], to show under the pointer.
 *   tick:        writes a value on the axis.
 */
export function timeChart(label, height) {
  const picture = svg("svg", { height, role: "img", "aria-label": label });
  const [rule, tip] = [h("div.rule", { hidden: true }), h("div.tip", { hidden: true })];
  const element = h(
    "div.chart",
    { onpointermove: point, onpointerdown: point, onpointerleave: leave },
    picture,
    rule,
    tip,
  );
  let figure, pen;

  function render() {
    const width = element.clientWidth;
    if (!figure || !width) return;
    const bottom = height - (figure.isStacked ? 6 : 26);
    const levels = levelsOf(figure, bottom - MARGIN.top);
    const left = Math.max(MARGIN.left, ...levels.map(([, text]) => ROOM.character * (text.length + 1)));
    const box = { left, right: width - MARGIN.right, top: MARGIN.top, bottom };
    pen = penFor(figure, box);
    const frame = { x: box.left, y: 0, width: box.right - box.left, height: box.bottom + 4 };
    // A nested svg clips what is drawn in it.
    fill(
      picture,
      axes(figure, levels, pen),
      svg("svg", { ...frame, viewBox: Object.values(frame).join(" ") }, figure.marks(pen)),
    );
  }

  function point(event) {
    if (!pen || !figure.describe) return;
    const [t, text] = figure.describe(pen.timeAt(event.clientX - element.getBoundingClientRect().left));
    rule.hidden = tip.hidden = false;
    fill(tip, text);
    Object.assign(rule.style, {
      left: `${pen.x(t)}px`,
      top: `${pen.box.top}px`,
      height: `${pen.box.bottom - pen.box.top}px`,
    });
    tip.style.left = `${Math.max(0, Math.min(pen.x(t) + 10, element.clientWidth - tip.offsetWidth))}px`;
  }

  function leave(event) {
    // A finger that is lifted has still asked.
    if (event.pointerType === "mouse") rule.hidden = tip.hidden = true;
  }

  function draw(newFigure) {
    figure = newFigure;
    rule.hidden = tip.hidden = true;
    render();
  }

  new ResizeObserver(render).observe(element);
  return { element, draw };
}

/** The index of the time that is closest to `t`. */
export function nearest(times, t) {
  return times.reduce((best, each, i) => (Math.abs(each - t) < Math.abs(times[best] - t) ? i : best), 0);
}

function penFor({ span: [start, end], range: [low, high] }, box) {
  const x = (t) => box.left + ((t - start) / (end - start)) * (box.right - box.left);
  const y = (value) => box.bottom - ((value - low) / (high - low)) * (box.bottom - box.top);
  const points = (times, values) =>
    times.flatMap((t, i) => (values[i] == null ? [] : `${x(t).toFixed(1)} ${y(values[i]).toFixed(1)}`));
  const path = (look, d, stroke) => svg("path", { class: look, d, stroke });
  const through = (list) => list.map((each, i) => (i ? "L" : "M") + each).join("");
  return {
    box,
    x,
    y,
    timeAt: (pixel) => start + ((pixel - box.left) / (box.right - box.left)) * (end - start),
    line: (look, times, values) => path(look, through(points(times, values))),
    band: (look, times, lows, highs) =>
      path(look, through([...points(times, highs), ...points(times, lows).reverse()])),
    // One path with round caps draws thousands of dots.
    dots: (look, times, values, colour) =>
      path(
        `dots ${look}`,
        points(times, values)
          .map((each) => `M${each}h0`)
          .join(""),
        colour,
      ),
    upright: (look, t) => path(look, `M${x(t)} ${box.top}V${box.bottom}`),
  };
}

/** Round values for an axis of this many pixels, each as [value, label]. */
function levelsOf({ range: [low, high], tick = (value) => number(value, 10) }, pixels) {
  const step = roundStep((high - low) / Math.max(2.5, pixels / ROOM.value));
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  return values.map((value) => [value, tick(value)]);
}

function axes({ span, clock, isStacked }, levels, { box, x, y, upright }) {
  const times = clock.ticks(...span, Math.max(2, Math.floor((box.right - box.left) / ROOM.time)));
  return [
    levels.map(([value, text]) => [
      svg("path.grid", { d: `M${box.left} ${y(value)}H${box.right}` }),
      svg("text", { x: box.left - 8, y: y(value) + 4, "text-anchor": "end" }, text),
    ]),
    times.map(([t, text]) => [
      upright("grid", t),
      !isStacked &&
        x(t) < box.right - 14 &&
        svg("text", { x: x(t), y: box.bottom + 19, "text-anchor": "middle" }, text),
    ]),
  ];
}
