// What each sensor read, coloured by the label that the model gives it: in the last stored frames, or in a file.

import { call, lastRows } from "../api.js";
import { clockOf } from "../clock.js";
import { fill, h } from "../dom.js";
import { counted, duration, extent, fileSize, number, words } from "../format.js";
import { nearest, timeChart } from "../parts/chart.js";
import { action, complain, swatches } from "../parts/controls.js";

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
// Bytes. The reply is about ten times as long as a CSV file.
const LARGEST_FILE = 2 * 2 ** 20;
// Seconds without a frame that part two recordings.
const PAUSE = 30;

export function create(model, signal) {
  const figure = h("div");
  const picker = h("input", { type: "file", hidden: true, onchange: pick });
  const back = action("Show the stored frames", () => show(null));
  // Null while the stored frames are shown.
  let file = null;

  async function show(wanted) {
    const body = wanted ? bodyOf(wanted) : await storedFrames(model, signal);
    const judged = body && (await call(`${model.path}/classify`, { ...body, query: { readings: true }, signal }));
    file = wanted;
    back.hidden = !file;
    if (!judged?.t.length) return fill(figure, h("p.empty", {}, "There are no frames to show."));
    fill(figure, traces(judged, model.settings, file ? file.name : "The last stored frames"));
  }

  function pick() {
    show(picker.files[0]).catch(complain);
    // So that the same file can be picked again.
    picker.value = "";
  }

  function update(changed) {
    model = changed;
    return show(file);
  }

  const check = h("button", { onclick: () => picker.click() }, "Check a recording");
  const tools = h("div.row.below", {}, check, picker, back, h("small.muted", {}, "It is labelled, and not stored."));
  return { element: h("div", {}, figure, tools), update };
}

function bodyOf(file) {
  if (file.size > LARGEST_FILE) throw new Error(`The console draws recordings of up to ${fileSize(LARGEST_FILE)}.`);
  return { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" } };
}

/** The frames since time last stood still, ran back or paused, with the columns that `classify` takes. */
async function storedFrames(model, signal) {
  if (!model.observations) return null;
  const last = Math.min(MOST_FRAMES, Math.ceil(MOST_READINGS / model.report.sensors));
  const { t, q, dq, ranges, cells } = await lastRows(model, last, signal);
  const start = t.findLastIndex((each, i) => !(each > t[i - 1] && each < t[i - 1] + PAUSE));
  const columns = Object.entries({ t, q, dq, ranges, cells }).map(([name, rows]) => [name, rows?.slice(start)]);
  return { json: Object.fromEntries(columns) };
}

function traces(judged, settings, source) {
  const { t } = judged;
  const clock = clockOf(settings.timezone);
  const labels = judged.label.flat();
  const key = Object.entries(COLOURS).map(([label, colour]) => [
    [words(label), h("span.muted", {}, number(labels.filter((each) => each === label).length))],
    colour,
  ]);
  const clear = `Clear in ${number(judged.clear.filter(Boolean).length)} of ${counted(t.length, "frame")}`;
  return [
    h("div.toolbar", {}, h("h2", {}, clear), h("div.legend", {}, swatches(key))),
    h(
      "div.traces",
      {},
      judged.ranges[0].map((_, sensor) => trace(sensor, judged, settings, clock)),
    ),
    h(
      "p.caption",
      {},
      `${source}: ${duration(t.at(-1) - t[0])} from ${clock.exact(t[0])} ${clock.zone}. `,
      `Ranges are in ${settings.range_unit}, and the band holds 95% of normal readings.`,
    ),
  ];
}

function trace(sensor, { t, ...judged }, settings, clock) {
  const own = (field) => judged[field].map((row) => row[sensor]);
  const [ranges, labels, low, high, silent] = ["ranges", "label", "low", "high", "silent"].map(own);
  const isStacked = sensor < judged.ranges[0].length - 1;
  const chart = timeChart(`Sensor ${sensor}`, isStacked ? 100 : 120);
  const only = (label) => ranges.map((range, i) => (labels[i] === label ? range : null));
  chart.draw({
    span: [t[0], Math.max(t.at(-1), t[0] + 1)],
    range: [0, 1.05 * extent(ranges)[1] || settings.range_max],
    clock,
    isStacked,
    marks: (pen) => [
      pen.band("interval", t, low, high),
      Object.entries(COLOURS).map(([label, colour]) => pen.dots(label, t, only(label), colour)),
    ],
    describe(at) {
      const i = nearest(t, at);
      const range = labels[i] !== "no_return" && ` ${number(ranges[i])} ${settings.range_unit}`;
      return [t[i], [h("strong", {}, words(labels[i])), range]];
    },
  });
  const silences = silent.filter(Boolean).length;
  const warning = silences > 0 && h("span.badge.warn", {}, `silent in ${counted(silences, "frame")}`);
  return h("div", {}, h("h3.row", {}, `Sensor ${sensor}`, warning), chart.element);
}
