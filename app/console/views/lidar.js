// What each sensor read in the last stored frames, coloured by the label that the model gives it.

import { call, lastRows } from "../api.js";
import { clockOf } from "../clock.js";
import { fill, h } from "../dom.js";
import { counted, duration, extent, number, words } from "../format.js";
import { nearest, timeChart } from "../parts/chart.js";
import { swatches } from "../parts/controls.js";

// In the order that they are drawn, so that the rare and urgent lie on top.
const COLOURS = {
  no_return: "#c3cad3",
  background: "#56677a",
  self: "#1f8fdd",
  unknown: "#9256d9",
  other: "#f08c00",
  collision: "#d6202f",
};
const MOST_FRAMES = 1500;
const MOST_READINGS = 30_000;
// Seconds without a frame that part two recordings.
const PAUSE = 30;

export function create(_, signal) {
  const element = h("div");

  async function update(model) {
    if (!model.observations) return fill(element, h("p.empty", {}, "This model holds no frames to show. Add some."));
    const last = Math.min(MOST_FRAMES, Math.ceil(MOST_READINGS / model.report.sensors));
    const frames = lastRecording(await lastRows(model, last, signal));
    const judged = await call(`${model.path}/classify`, { json: frames, signal });
    const clock = clockOf(model.settings.timezone);
    const labels = judged.label.flat();
    const key = Object.entries(COLOURS).map(([label, colour]) => [
      [words(label), h("span.muted", {}, number(labels.filter((each) => each === label).length))],
      colour,
    ]);
    const clear = judged.clear.filter(Boolean).length;
    fill(
      element,
      h("div.toolbar", {}, h("h2", {}, `Clear in ${number(clear)} of ${counted(frames.t.length, "frame")}`), h("div.legend", {}, swatches(key))),
      h("div.traces", {}, frames.ranges[0].map((_, sensor) => trace(sensor, frames, judged, model.settings, clock))),
      h(
        "p.caption",
        {},
        `The last ${counted(frames.t.length, "stored frame")}: ${duration(frames.t.at(-1) - frames.t[0])} from ${clock.exact(frames.t[0])}, `,
        `${clock.zone}. Ranges are in ${model.settings.range_unit}, and the band holds 95% of normal readings.`,
      ),
    );
  }

  return { element, update };
}

/** The frames since time last stood still, ran back or paused, with the columns that `classify` takes. */
function lastRecording({ t, q, dq, ranges, cells }) {
  const start = t.findLastIndex((each, i) => !(each > t[i - 1] && each < t[i - 1] + PAUSE));
  const whole = (rows) => (rows?.slice(start).flat().includes(null) ? undefined : rows?.slice(start));
  return { t: t.slice(start), q: q.slice(start), dq: whole(dq), ranges: ranges.slice(start), cells: cells?.slice(start) };
}

function trace(sensor, { t, ranges }, judged, { range_max: farthest, range_unit: unit }, clock) {
  const own = (rows) => rows.map((row) => row[sensor]);
  const [labels, low, high] = [judged.label, judged.low, judged.high].map(own);
  const readings = own(ranges).map((range) => (range === "-inf" ? 0 : Math.min(Number.isFinite(range) ? range : farthest, farthest)));
  const isStacked = sensor < ranges[0].length - 1;
  const chart = timeChart(`Sensor ${sensor}`, isStacked ? 100 : 120);
  chart.draw({
    span: [t[0], Math.max(t.at(-1), t[0] + 1)],
    range: [0, 1.05 * extent(readings)[1] || farthest],
    clock,
    isStacked,
    marks: (pen) => [
      pen.band("interval", t, low, high),
      Object.entries(COLOURS).map(([label, colour]) =>
        pen.dots(label, t, readings.map((range, i) => (labels[i] === label ? range : null)), colour),
      ),
    ],
    describe(at) {
      const i = nearest(t, at);
      return [t[i], [h("strong", {}, words(labels[i])), labels[i] !== "no_return" && ` ${number(readings[i])} ${unit}`]];
    },
  });
  return h("div", {}, h("h3", {}, `Sensor ${sensor}`), chart.element);
}
