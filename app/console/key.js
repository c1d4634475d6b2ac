// The API key: asked for when the server wants one, and kept only for this browser tab.

import { h } from "./dom.js";
import { field, openDialog } from "./parts/controls.js";

const ITEM = "robocast-key";
const forget = document.getElementById("forget-key");
let asking = null;

forget.hidden = !sessionStorage.getItem(ITEM);
forget.addEventListener("click", () => {
  sessionStorage.removeItem(ITEM);
  location.reload();
});

export function authorization() {
  const key = sessionStorage.getItem(ITEM);
  // A header is bytes, and the server compares the key's UTF-8.
  return key && `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
}

/** Whether the user gave a new key. All calls that wait for one share a dialog. */
export function askForKey(problem) {
  asking ??= ask(problem).finally(() => (asking = null));
  return asking;
}

function ask(problem) {
  const isTooWeak = problem.status === 403;
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const dialog = openDialog(
    isTooWeak ? "This needs a stronger key" : "This server needs a key",
    () => {
      sessionStorage.setItem(ITEM, input.value.trim());
      forget.hidden = false;
      dialog.close("given");
    },
    h("p.muted", {}, isTooWeak ? problem.message : "Any of its read, write or API keys will do to look around."),
    !isTooWeak && authorization() && h("p.notice.bad", { role: "alert" }, "The server did not accept that key."),
    field("Key", input, "It is kept only until this tab is closed."),
    h(
      "footer",
      {},
      isTooWeak && h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      h("button.primary", {}, "Continue"),
    ),
  );
  // Without any key there is nothing to go back to.
  if (!isTooWeak) dialog.setAttribute("closedby", "none");
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "given")));
}
