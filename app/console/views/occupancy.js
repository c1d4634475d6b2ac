// Free, occupied and unknown space from above. A 3D map shows the worst between two heights.

import { h } from "../dom.js";
import { percent } from "../format.js";
import { complain } from "../parts/controls.js";
import { tileMap } from "../parts/tile-map.js";

const LAYERS = {
  state: { label: "State", write: (state) => (state ? "occupied" : "free"), isKeyed: true },
  probability: { label: "Probability", write: percent },
};

export function create(model, signal) {
  const height = (label) =>
    h("input", { type: "number", step: "any", placeholder: "sensor", "aria-label": label, onchange: slice });
  const [low, high] = [height("Lowest height"), height("Highest height")];
  const heights = h("div.row.heights", {}, "Heights", low, "to", high, "m");
  const map = tileMap(model, LAYERS, signal, heights);

  function slice() {
    const given = [low, high].map((input) => input.valueAsNumber).filter(Number.isFinite);
    map.show(given.length ? { z_min: Math.min(...given), z_max: Math.max(...given) } : {}).catch(complain);
  }

  async function update({ report }) {
    heights.hidden = report.dimensions !== 3;
    await map.load();
    await map.show();
  }

  return { element: map.element, update };
}
