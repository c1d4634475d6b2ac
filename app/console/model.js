// One model's page. It follows the model, and keeps the kind's view up to date.
//
// A view is a module whose `create(model, signal)` returns `{element, update(model)}`. `update` is called at
// once, and again when the model has changed. A model is the API's description of it, with `kind` and `path`.

import { call, download, request } from "./api.js";
import { announceChange, onChange, visit } from "./changes.js";
import { fill, h } from "./dom.js";
import { facts } from "./facts.js";
import { counted } from "./format.js";
import { KINDS } from "./kinds.js";
import { oneAtATime, repeat } from "./pace.js";
import { action, card, errorNotice, icon } from "./parts/controls.js";
import { fitFailure, fitProgress, stateBadge } from "./state.js";
import { openUpload, receiptNotice } from "./upload.js";
import { versionList } from "./versions.js";

// A robot may add rows all the time. They alone redraw the view only this often, in milliseconds.
const NEW_ROWS_PAUSE = 15_000;

export function modelPage(kind, name, signal) {
  const path = `${kind}/${name}`;
  const [summary, receipt, failure, trouble] = [h("p.summary"), h("div"), h("div"), h("div")];
  const [figure, details] = [h("section.card.view"), h("div.details")];
  const content = h("div", { hidden: true }, actions(kind, name), receipt, failure, figure, details);
  let model, view;
  let shown = { at: 0 };

  const update = oneAtATime(async () => {
    try {
      model = { ...(await call(path, { signal })), kind, path };
      content.hidden = false;
      fill(
        summary,
        stateBadge(model),
        model.pinned && h("span.badge.warn", {}, "pinned"),
        counted(model.observations, "row"),
        fitProgress(model),
      );
      fill(failure, fitFailure(model));
      await showChanges();
      fill(trouble);
    } catch (error) {
      // The next look at the model then draws everything again.
      shown = { at: 0 };
      if (error.status === 404) {
        content.hidden = true;
        fill(summary);
      }
      fill(trouble, errorNotice(error));
    }
  });

  async function showChanges() {
    const state = JSON.stringify([model.version, model.pinned, model.settings, model.job?.version]);
    const hasNewRows = model.observations !== shown.rows && Date.now() - shown.at > NEW_ROWS_PAUSE;
    if (state === shown.state && !hasNewRows) return;
    shown = { state, rows: model.observations, at: Date.now() };
    await Promise.all([showView(), showDetails()]);
  }

  async function showView() {
    if (model.version === null) {
      return fill(
        figure,
        h("p.empty", {}, model.observations ? "The view appears after the first fit." : "Add data to begin."),
      );
    }
    const { create } = await import(`./views/${kind}.js`);
    signal.throwIfAborted();
    view ??= create(model, signal);
    if (!view.element.isConnected) fill(figure, view.element);
    await view.update(model);
  }

  async function showDetails() {
    fill(
      details,
      h(
        "div",
        {},
        card("Versions", await versionList(model, signal)),
        model.report && card("What the fit found", facts(model.report)),
      ),
      h("div", {}, downloads(model), card("Settings", facts(model.settings))),
    );
  }

  onChange((upload) => {
    if (upload?.path === path) fill(receipt, receiptNotice(upload));
    shown.at = 0;
    update();
  }, signal);
  repeat(update, () => (model?.fitting ? 0.5 : 3), signal);

  const eyebrow = h("span.eyebrow", {}, icon(KINDS[kind].icon), kind, h("span.muted", {}, KINDS[kind].question));
  return h(
    "article.model",
    {},
    h("a.back", { href: "#/" }, "← Models"),
    h("header", {}, eyebrow, h("h1", {}, name), summary),
    trouble,
    content,
  );
}

function actions(kind, name) {
  const path = `${kind}/${name}`;
  async function remove() {
    if (!confirm(`Delete ${path} and all its data? This cannot be undone.`)) return;
    await request(path, { method: "DELETE" });
    await visit("");
    announceChange();
  }
  return h(
    "div.actions",
    {},
    h("button", { onclick: () => openUpload({ kind, name }) }, "Add data"),
    action("Fit now", () => call(`${path}/fit`, { method: "POST" }).then(() => announceChange())),
    action("Delete", remove, "danger"),
  );
}

function downloads({ kind, name, path, version, observations }) {
  const fitted = [...(KINDS[kind].exports ?? []), ["Plot", "plot.png", "png"], ["Model", "artifact", "safetensors"]];
  const files = [...(version ? fitted : []), ...(observations ? [["Observations", "observations", "csv"]] : [])];
  const buttons = files.map(([label, part, ending]) =>
    action(label, () => download(`${path}/${part}`, `${name}.${ending}`)),
  );
  return files.length > 0 && card("Downloads", h("div.row", {}, buttons));
}
