// The view of any kind that serves tiles: layers, a legend, and the values under the pointer.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { oneAtATime } from "../pace.js";
import { complain, swatches, tabs } from "./controls.js";
import { placeOf, plane } from "./plane.js";
import { Pictures, Values } from "./tiles.js";

/**
 * `layers` has for each layer that is offered:
 *   label:  its name on the page.
 *   write:  (value) => text. A layer without it has no legend and is not read.
 *   isKeyed: its values are classes, each with a colour of the scale.
 *   shaded: the layer that is laid over it as relief.
 */
export function tileMap({ path }, layers, signal, ...tools) {
  const floor = plane(signal);
  const [pictures, relief, values] = [new Pictures(), new Pictures({ className: "relief", zIndex: 2 }), new Values()];
  const legend = h("div.legend");
  const labels = Object.fromEntries(Object.entries(layers).map(([name, { label }]) => [name, label]));
  const choice =
    Object.keys(layers).length > 1 && tabs("Layer", labels, (name) => paint((layer = name)).catch(complain));
  const whole = h("button", { onclick: () => floor.fit(tileSet.bounds) }, "Show all");
  let [layer] = Object.keys(layers);
  let tileSet, query, pointer;

  const read = oneAtATime(async () => {
    const [place, z] = [pointer, Math.round(floor.map.getZoom())];
    const readings = Object.entries(layers).map(async ([layer, { label, write }]) => {
      const value = write && (await values.at({ path, layer, query }, place, z));
      return write && h("span", {}, `${label} `, h("strong", {}, value === null ? "unknown" : write(value)));
    });
    floor.report(place, await Promise.all(readings));
  });

  async function paint() {
    const { shaded } = layers[layer];
    fill(legend, legendOf(layers[layer], tileSet.layers[layer]));
    if (!shaded) relief.remove();
    const painted = [
      pictures.show({ path, layer, query }),
      shaded && relief.show({ path, layer: shaded, query }),
      pointer && read(),
    ];
    pictures.addTo(floor.map);
    if (shaded) relief.addTo(floor.map);
    await Promise.all(painted);
  }

  /** Show the tiles under these query parameters. */
  async function show(newQuery = query) {
    query = newQuery;
    await paint();
  }

  /** Take in a new version, and return its `tiles.json`. Follow it with `show`. */
  async function load() {
    const isFirst = !tileSet;
    tileSet = await call(`${path}/tiles.json`, { signal });
    values.forget();
    if (isFirst) floor.fit(tileSet.bounds);
    floor.map.setMinZoom(tileSet.minzoom - 2).setMaxZoom(Math.max(tileSet.maxzoom + 3, floor.map.getZoom()));
    return tileSet;
  }

  floor.map.on("hover click", (event) => {
    pointer = placeOf(event);
    read().catch(complain);
  });
  return { element: h("div", {}, h("div.toolbar", {}, choice, tools, legend, whole), floor.element), load, show };
}

function legendOf({ label, write, isKeyed }, { low, high, colours }) {
  if (!write) return null;
  if (isKeyed)
    return swatches([
      [write(low), colours[0]],
      [write(high), colours.at(-1)],
      ["unknown", "var(--floor)"],
    ]);
  const ramp = h("i.ramp", {
    role: "img",
    "aria-label": `${label} scale`,
    style: { background: `linear-gradient(to right, ${colours})` },
  });
  return [write(low), ramp, write(high)];
}
