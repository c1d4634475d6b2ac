// A map of the floor in metres, to pan and zoom, with a grid, a scale and the place under the pointer.

import { fill, h } from "../dom.js";
import { roundStep } from "../format.js";
import * as L from "../leaflet.js";

/** Leaflet puts y first. */
export function latLng([x, y]) {
  return L.latLng(y, x);
}

export function placeOf({ latlng }) {
  return [latlng.lng, latlng.lat];
}

/** At zoom z a pixel is 2^−z metres wide. */
export function plane(signal) {
  const surface = h("div.surface", { role: "application", "aria-label": "Map" });
  const readout = h("output.readout", { "aria-label": "Under the pointer" });
  const element = h("div.plane", {}, surface, readout);
  const map = L.map(surface, {
    crs: L.CRS.Simple,
    attributionControl: false,
    preferCanvas: true,
    zoomSnap: 0.25,
    minZoom: -30,
    maxZoom: 30,
    // Leaflet's zoom animation ends on a timer, which fails if the user has left the page by then.
    zoomAnimation: false,
  });
  L.control.scale({ imperial: false }).addTo(map);
  map.on("move", () => drawGrid(map));
  // Over a canvas, Leaflet drops a mousemove that comes within 32 ms of the last, even if it is the final one.
  surface.addEventListener("mousemove", (event) => map.fire("hover", { latlng: map.mouseEventToLatLng(event) }));
  signal.addEventListener("abort", () => map.remove());

  /** Show [west, south, east, north]. The element must be on the page. */
  function fit([west, south, east, north]) {
    const bounds = L.latLngBounds(latLng([west, south]), latLng([east, north]));
    map.invalidateSize().fitBounds(bounds.pad(0.06), { animate: false });
  }

  function report([x, y], ...values) {
    fill(readout, values, h("span.muted", {}, `x ${x.toFixed(2)}  y ${y.toFixed(2)} m`));
  }

  return { element, map, fit, report };
}

function drawGrid(map) {
  const scale = 2 ** map.getZoom();
  const side = scale * roundStep(40 / scale);
  const corner = map.getBounds().getNorthWest();
  Object.assign(map.getContainer().style, {
    backgroundSize: `${side}px ${side}px`,
    backgroundPosition: `${(-corner.lng * scale) % side}px ${(corner.lat * scale) % side}px`,
  });
}
