// A model's state, and its fit's.

import { h } from "./dom.js";
import { percent } from "./format.js";

export function isFitting({ job }) {
  return job?.status === "queued" || job?.status === "running";
}

export function stateBadge({ version, stale, observations }) {
  if (!version) return h("span.badge", {}, observations ? "not fitted" : "empty");
  if (!stale) return h("span.badge.good", {}, `v${version}`);
  return h("span.badge.warn", { title: "Data or settings have changed since the last fit" }, `v${version} stale`);
}

/** The progress of a fit that is under way, or why the last one failed. */
export function fitNotice(model) {
  const { job } = model;
  if (job?.status === "failed") return h("p.notice.bad", { role: "alert" }, h("strong", {}, "The fit failed."), job.error);
  if (!isFitting(model)) return null;
  const isRunning = job.status === "running";
  return h(
    "p.notice",
    {},
    isRunning ? `Fitting… ${percent(job.progress)}` : "Waiting to be fitted…",
    h("progress", { value: isRunning ? job.progress : 0, "aria-label": "Fit" }),
  );
}
