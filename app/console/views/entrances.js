// A site's entrances: on the map, in a table of counts, and drawing a new one with three clicks.

import { call } from "../api.js";
import { announceChange } from "../changes.js";
import { fill, h } from "../dom.js";
import { number } from "../format.js";
import * as L from "../leaflet.js";
import { action, errorNotice, field, openDialog } from "../parts/controls.js";
import { latLng, placeOf } from "../parts/plane.js";

const STEPS = ["Click one end of the entrance.", "Click its other end.", "Click anywhere on its inner side."];
const LOOK = { color: "#101c2b", weight: 5, interactive: false };

export function entranceEditor({ path }, map, signal) {
  const [saved, sketch] = [L.layerGroup().addTo(map), L.layerGroup().addTo(map)];
  const [tools, table] = [h("div.row"), h("div.counts")];
  // The places clicked so far, or null while nothing is being drawn.
  let clicked = null;

  function setClicked(places) {
    clicked = places;
    map.getContainer().classList.toggle("drawing", clicked !== null);
    // A quick second click would zoom instead.
    map.doubleClickZoom[clicked ? "disable" : "enable"]();
    drawSketch();
    fill(
      tools,
      clicked
        ? [
            h("button", { onclick: () => setClicked(null) }, "Cancel"),
            h("strong", { role: "status" }, STEPS[clicked.length]),
          ]
        : h("button.primary", { onclick: () => setClicked([]) }, "Draw an entrance"),
    );
  }

  function drawSketch(pointer) {
    sketch.clearLayers();
    if (!clicked?.length) return;
    const [a, b, inside] = pointer ? [...clicked, pointer] : clicked;
    sketch.addLayer(L.circleMarker(latLng(a), { ...LOOK, radius: 2 }));
    if (b) sketch.addLayer(shape({ a, b, inside }));
  }

  function askForName([a, b, inside]) {
    const [name, trouble] = [h("input", { required: true, maxlength: 64 }), h("div")];
    const save = () =>
      change((entrances) => [...entrances, { name: name.value.trim(), a, b, inside }]).then(
        () => dialog.close(),
        (error) => fill(trouble, errorNotice(error)),
      );
    const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
    const dialog = openDialog(
      "New entrance",
      save,
      field("Name", name),
      trouble,
      h("footer", {}, cancel, h("button.primary", {}, "Save")),
    );
    dialog.addEventListener("close", () => setClicked(null));
  }

  /** The list is read afresh, since someone else may have changed it. */
  async function change(edit) {
    const { settings } = await call(path, { signal });
    await call(path, { method: "PUT", json: { entrances: edit(settings.entrances) } });
    announceChange();
  }

  async function remove(name) {
    if (confirm(`Remove the entrance “${name}”? Its live counts are kept.`))
      await change((all) => all.filter((each) => each.name !== name));
  }

  /** `crossings` are those of the tracks on the map, and `counts` those of all live frames. */
  function show(entrances, crossings, counts) {
    saved.clearLayers();
    for (const entrance of entrances) {
      // Leaflet would take a string for HTML.
      const label = L.tooltip({ permanent: true, direction: "top", offset: [0, -4] }).setContent(
        h("span", {}, entrance.name),
      );
      const top = entrance.a[1] > entrance.b[1] ? entrance.a : entrance.b;
      saved.addLayer(shape(entrance)).addLayer(label.setLatLng(latLng(top)));
    }
    const row = ({ name }) => {
      const shown = ["in", "out"].map(
        (way) => crossings.filter((each) => each.entrance === name && each.direction === way).length,
      );
      const live = ["in", "out"].map((way) => counts[way][name]?.[0] ?? 0);
      const cells = [...shown, ...live].map((count) => h("td", {}, number(count)));
      return h(
        "tr",
        {},
        h("th", { scope: "row" }, name),
        cells,
        h(
          "td",
          {},
          action("Remove", () => remove(name), "small"),
        ),
      );
    };
    fill(
      table,
      entrances.length > 0 && h("table", { "aria-label": "Counts" }, countsHead(), h("tbody", {}, entrances.map(row))),
    );
  }

  map.on("hover", (event) => clicked && drawSketch(placeOf(event)));
  map.on("click", (event) => {
    if (!clicked) return;
    setClicked([...clicked, placeOf(event).map((metres) => Number(metres.toFixed(3)))]);
    if (clicked.length === STEPS.length) askForName(clicked);
  });
  addEventListener("keydown", (event) => event.key === "Escape" && setClicked(null), { signal });
  setClicked(null);
  return { tools, table, show };
}

function countsHead() {
  const sources = ["These tracks", "All live frames"].map((text) => h("th", { colspan: 2 }, text));
  const ways = ["In", "Out", "In", "Out"].map((text) => h("th", {}, text));
  return h("thead", {}, h("tr", {}, h("th", { rowspan: 2 }, "Entrance"), sources), h("tr", {}, ways));
}

/** The line, and once `inside` is known, a triangle on it that points inwards. */
function shape({ a, b, inside }) {
  const line = L.polyline([a, b].map(latLng), LOOK);
  if (!inside) return line;
  const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
  const side = Math.sign(dx * (inside[1] - a[1]) - dy * (inside[0] - a[0]));
  const at = (along, inwards) =>
    latLng([a[0] + along * dx - side * inwards * dy, a[1] + along * dy + side * inwards * dx]);
  return L.layerGroup([
    line,
    L.polygon([at(0.38, 0), at(0.5, 0.2), at(0.62, 0)], { ...LOOK, weight: 1, fillOpacity: 1 }),
  ]);
}
