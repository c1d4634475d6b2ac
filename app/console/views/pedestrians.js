// A top view of the last tracks, to replay with what the model makes of each person, and the entrances.

import { call, lastRows } from "../api.js";
import { clockOf } from "../clock.js";
import { fill, h } from "../dom.js";
import { counted, extent, words } from "../format.js";
import * as L from "../leaflet.js";
import { swatches } from "../parts/controls.js";
import { latLng, placeOf, plane } from "../parts/plane.js";
import { player } from "../parts/player.js";
import { entranceEditor } from "./entrances.js";

// Nobody is `interested` here: stored tracks do not say where the robot stood.
const COLOURS = {
  passing: "#6b7c90",
  entering: "#12935f",
  leaving: "#e07a00",
  stopped: "#9256d9",
  unknown: "#b9c1cb",
};
const ROWS = 10_000;
// The replay's step, and the gap that ends a track as it does on the server, in seconds.
const STEP = 0.2;
const GAP = 2;
const NOBODY = { id: [], t: [], x: [], y: [] };

export function create(model, signal) {
  const floor = plane(signal);
  const [trails, people] = [L.layerGroup().addTo(floor.map), L.layerGroup().addTo(floor.map)];
  const editor = entranceEditor(model, floor.map, signal);
  const slider = player({ show: drawPeople, pause: 1000 * STEP, signal });
  const caption = h("p.caption");
  let [tracks, isFramed] = [[], false];

  function drawPeople(t) {
    people.clearLayers();
    for (const track of tracks.filter((rows) => isPresent(rows, t))) {
      const { place, state, future } = track.findLast((row) => row.t < t + STEP);
      const look = { color: COLOURS[state], interactive: false };
      if (future) people.addLayer(L.polyline([place, ...future].map(latLng), { ...look, weight: 3, dashArray: "1 6" }));
      people.addLayer(
        L.circleMarker(latLng(place), { ...look, radius: 8, color: "#fff", fillColor: look.color, fillOpacity: 1 }),
      );
    }
  }

  async function update(changed) {
    const { path, settings, observations } = changed;
    const rows = observations ? await lastRows(changed, ROWS, signal) : NOBODY;
    const [judged, counts] = await Promise.all([
      observations ? call(`${path}/analyze`, { json: rows, signal }) : { crossings: [] },
      call(`${path}/counts`, { signal }),
    ]);
    if (!isFramed || (observations && !tracks.length)) floor.fit(boundsOf(rows, settings.entrances));
    isFramed = true;
    tracks = tracksOf(rows, judged);
    trails.clearLayers();
    for (const [state, lines] of Object.entries(linesByState(tracks))) {
      trails.addLayer(
        L.polyline(lines, {
          color: COLOURS[state],
          weight: 1.5,
          opacity: state === "passing" ? 0.3 : 0.7,
          interactive: false,
        }),
      );
    }
    editor.show(settings.entrances, judged.crossings, counts);

    const clock = clockOf(settings.timezone);
    const times = [...new Set(rows.t.map((t) => STEP * Math.floor(t / STEP)))].sort((a, b) => a - b);
    slider.element.hidden = !times.length;
    people.clearLayers();
    if (!times.length) return fill(caption, "No tracks are stored yet. Entrances can be drawn already.");
    fill(
      caption,
      `The last ${counted(tracks.length, "stored track")}. Dotted lines show where each person is expected over the next 3 s. Times are in ${clock.zone}.`,
    );
    await slider.offer(times, clock.exact, busiest(times, tracks));
  }

  floor.map.on("hover click", (event) => floor.report(placeOf(event)));
  const key = h("div.legend", {}, swatches(Object.entries(COLOURS).map(([state, colour]) => [words(state), colour])));
  const toolbar = h("div.toolbar", {}, editor.tools, key);
  return { element: h("div.top-view", {}, toolbar, floor.element, slider.element, caption, editor.table), update };
}

/** Each unbroken walk as its rows in order of time. */
function tracksOf({ id, t, x, y }, { state, future }) {
  const rows = t.map((_, i) => ({ id: id[i], t: t[i], place: [x[i], y[i]], state: state[i], future: future[i] }));
  const [tracks, open] = [[], new Map()];
  for (const row of rows.sort((a, b) => a.t - b.t)) {
    if (row.t - (open.get(row.id)?.at(-1).t ?? -Infinity) > GAP) tracks.push(open.set(row.id, []).get(row.id));
    open.get(row.id).push(row);
  }
  return tracks;
}

function linesByState(tracks) {
  const lines = Object.fromEntries(Object.keys(COLOURS).map((state) => [state, []]));
  for (const track of tracks) {
    track.forEach(({ state, place }, i) => {
      if (state !== track[i - 1]?.state) lines[state].push(i ? [latLng(track[i - 1].place)] : []);
      lines[state].at(-1).push(latLng(place));
    });
  }
  return lines;
}

function isPresent(track, t) {
  return track[0].t < t + STEP && t <= track.at(-1).t;
}

function busiest(times, tracks) {
  const present = times.map((t) => tracks.filter((track) => isPresent(track, t - 1) && isPresent(track, t)).length);
  return times[present.indexOf(extent(present)[1])];
}

/** Everything, with a little to spare for a site that is a mere line; ten metres round the origin if there is nothing. */
function boundsOf({ x, y }, entrances) {
  const ends = entrances.flatMap(({ a, b }) => [a, b]);
  if (!x.length && !ends.length) return [-10, -10, 10, 10];
  const [[west, east], [south, north]] = [x, y].map((values, axis) =>
    extent([...values, ...ends.map((end) => end[axis])]),
  );
  return [west - 0.3, south - 0.3, east + 0.3, north + 0.3];
}
