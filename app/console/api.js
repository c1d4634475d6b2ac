// Calls to the public API. Addresses are relative, so the console also works behind a proxy's prefix.

import { askForKey, authorization } from "./key.js";

/** A refusal in the server's own words. The status is 0 if there was no reply. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * The response to `v1/<path>`, asking for a key until it is strong enough.
 * Options are those of `fetch`, and `query` (empty values are left out) and `json` (a body).
 */
export async function request(path, { query = {}, json, ...options } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  if (json) {
    options = {
      method: "POST",
      body: JSON.stringify(json),
      headers: { "Content-Type": "application/json" },
      ...options,
    };
  }
  for (;;) {
    const sent = authorization();
    const headers = { ...options.headers, ...(sent && { Authorization: sent }) };
    const response = await fetch(`v1/${path}${search.size ? `?${search}` : ""}`, { ...options, headers }).catch(() => {
      options.signal?.throwIfAborted();
      throw new Problem(0, "The server does not answer.");
    });
    if (response.ok) return response;
    const problem = await problemOf(response);
    const needsKey = problem.status === 401 || problem.status === 403;
    // Another call may have been given a new key while this one was under way.
    if (!needsKey || (sent === authorization() && !(await askForKey(problem)))) throw problem;
  }
}

export async function call(path, options) {
  return (await request(path, options)).json();
}

/** The rows that a model was sent last, as columns. A model may hold millions. */
export async function lastRows(model, last, signal) {
  return call(`${model.path}/observations`, { query: { format: "json", last }, signal });
}

/** Save a reply as a file. A plain link could not carry the key. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

async function problemOf(response) {
  const isOurs = response.headers.get("Content-Type") === "application/problem+json";
  return new Problem(response.status, isOurs ? (await response.json()).detail : `The reply was ${response.status}.`);
}
