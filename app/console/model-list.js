// The models of every kind with their state, and whether the server answers.

import { call } from "./api.js";
import { onChange } from "./changes.js";
import { fill, h } from "./dom.js";
import { counted } from "./format.js";
import { KINDS } from "./kinds.js";
import { oneAtATime, repeat } from "./pace.js";
import { icon } from "./parts/controls.js";
import { stateBadge } from "./state.js";

const PAGE = 20;
// The API's longest page. Models past it open by their address.
const LONGEST = 5000;

export function showModelList(host, health) {
  const groups = Object.keys(KINDS).map(group);
  fill(
    host,
    groups.map(({ element }) => element),
  );

  const update = oneAtATime(async () => {
    try {
      await Promise.all(groups.map((each) => each.update()));
      const { fit_workers } = await (await fetch("readyz")).json();
      fill(health, fit_workers === 0 && "No fit worker is running, so fits will wait.");
    } catch (error) {
      fill(health, error.message);
    }
  });
  onChange(() => update());
  repeat(update, () => 4);
}

function group(kind) {
  const list = h("ul");
  let limit = PAGE;
  let page = null;

  async function update() {
    const found = await call(kind, { query: { limit } });
    // Redrawing an unchanged list would take the keyboard's focus from it.
    if (JSON.stringify(found) === JSON.stringify(page)) return;
    page = found;
    draw();
  }

  function showMore() {
    limit = Math.min(4 * limit, LONGEST);
    update();
  }

  function draw() {
    fill(
      list,
      page.models.map((model) => h("li", {}, link(kind, model))),
      !page.models.length && h("li.none", {}, "No models yet"),
      page.next && limit < LONGEST && h("li", {}, h("button.plain", { onclick: showMore }, "Show more")),
    );
  }

  addEventListener("hashchange", () => page && draw());
  return {
    element: h("section", { "aria-label": kind }, h("h2.eyebrow", {}, icon(KINDS[kind].icon), kind), list),
    update,
  };
}

function link(kind, model) {
  const href = `#/${kind}/${model.name}`;
  return h(
    "a",
    { href, title: model.name, "aria-current": location.hash === href && "page" },
    h("span.name", {}, model.name),
    h("small", {}, counted(model.observations, "row")),
    stateBadge(model),
  );
}
