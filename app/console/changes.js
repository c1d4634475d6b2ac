// Tells the parts of the page that this console has changed a model, so that they need not wait to find out.

const changes = new EventTarget();

/** `upload` is the receipt of one, with the model's `path`. */
export function announceChange(upload = null) {
  changes.dispatchEvent(new CustomEvent("change", { detail: upload }));
}

export function onChange(listener, signal) {
  changes.addEventListener("change", (event) => listener(event.detail), { signal });
}

/** Go to a model's page, or with "" to the first. It is listening for changes by the time this resolves. */
export async function visit(path) {
  if (location.hash === `#/${path}`) return;
  location.hash = `#/${path}`;
  await new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
}
