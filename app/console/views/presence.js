// Where people are expected, hour by hour through this week.

import { call } from "../api.js";
import { clockOf, HOUR, WEEK } from "../clock.js";
import { h } from "../dom.js";
import { extent, number } from "../format.js";
import { oneAtATime } from "../pace.js";
import { timeChart } from "../parts/chart.js";
import { player } from "../parts/player.js";
import { tileMap } from "../parts/tile-map.js";

const LAYERS = { intensity: { label: "Detections", write: (value) => `${number(Number(value.toFixed(3)))} /m²/h` } };
const STEP = HOUR / 2;
// The week's outline is the mean over a grid with this many places a side.
const PLACES = 8;

export function create(model, signal) {
  const map = tileMap(model, LAYERS, signal, h("h2", {}, "Expected detections"));
  const chart = timeChart("The site's mean through the week", 110);
  const caption = h("p.caption");
  let figure;

  const show = oneAtATime(async (t) => {
    chart.draw({ ...figure, marks: (pen) => [figure.marks(pen), pen.upright("moment", t)] });
    await map.show({ t });
  });
  const slider = player({ show, pause: 120, signal });

  async function update({ path, settings }) {
    const clock = clockOf(settings.timezone);
    const start = clock.floor(Date.now() / 1000, WEEK);
    const times = Array.from({ length: WEEK / STEP }, (_, i) => start + i * STEP);
    const { means, unwatched } = await overSite(path, (await map.load()).bounds, times, signal);
    const [, most] = extent(means);
    figure = {
      span: [start, times.at(-1)],
      range: [0, 1.05 * most || 1],
      clock,
      marks: (pen) => [
        pen.band(
          "interval",
          times,
          times.map(() => 0),
          means,
        ),
        pen.line("mean", times, means),
      ],
    };
    caption.textContent = `The site's mean through this week, per m² and hour. Times are in ${clock.zone}.`;
    const label = (t) => clock.full(t) + (unwatched.has(t) ? " (an hour that was never watched)" : "");
    await slider.offer(times, label, times[means.indexOf(most)]);
  }

  return { element: h("div.week", {}, map.element, slider.element, chart.element, caption), update };
}

/** The mean intensity at each time, and the times whose hour was watched at none of the places. */
async function overSite(path, [west, south, east, north], times, signal) {
  const across = (low, high) => Array.from({ length: PLACES }, (_, i) => low + ((i + 0.5) / PLACES) * (high - low));
  const places = across(west, east).flatMap((x) => across(south, north).map((y) => [x, y]));
  const json = {
    t: times.flatMap((t) => places.map(() => t)),
    x: times.flatMap(() => places.map(([x]) => x)),
    y: times.flatMap(() => places.map(([, y]) => y)),
  };
  const { intensity, watched } = await call(`${path}/predict`, { json, signal });
  const at = (column, i) => column.slice(i * places.length, (i + 1) * places.length).filter(Number.isFinite);
  return {
    means: times.map((_, i) => at(intensity, i).reduce((sum, value, _, known) => sum + value / known.length, 0)),
    unwatched: new Set(times.filter((_, i) => at(intensity, i).length && !at(watched, i).some(Boolean))),
  };
}
