// The dialog that sends a file to a model, and the receipt for it.

import { call, Problem } from "./api.js";
import { announceChange, visit } from "./changes.js";
import { fill, h } from "./dom.js";
import { counted, fileSize, number } from "./format.js";
import { KINDS, NAME_PATTERN } from "./kinds.js";
import { action, complain, errorNotice, field, openDialog } from "./parts/controls.js";
import { uploadOptions } from "./upload-options.js";

let takeFiles = null;

/** A kind or a name that is not given is suggested from the file. Files dropped on an open dialog go into it. */
export function openUpload({ files, kind, name } = {}) {
  takeFiles ??= uploadDialog(kind, name, () => (takeFiles = null));
  if (files) takeFiles(files);
}

function uploadDialog(givenKind, givenName, closed) {
  const picker = h("input.unseen", { type: "file", "aria-label": "File", onchange: () => choose([...picker.files]) });
  const chosen = h("span", {}, h("strong", {}, "Choose a file"), " or drop it here");
  const kinds = Object.entries(KINDS).map(([kind, { question }]) =>
    h("option", { value: kind }, `${kind}: ${question}`),
  );
  const kind = h("select", { onchange: () => keep("kind") }, kinds);
  const name = h("input", { required: true, pattern: NAME_PATTERN, value: givenName, onchange: () => keep("name") });
  const [takes, target, optionsHost, status] = [h("span"), h("span"), h("div"), h("div")];
  const submit = h("button.primary", { disabled: true }, "Upload and fit");
  // What the user has settled, and a file must not change.
  const kept = { kind: givenKind, name: givenName };
  let file, options, isSending;

  function keep(what) {
    kept[what] = true;
    describe();
  }

  function describe() {
    if (options?.kind !== kind.value) options = uploadOptions(kind.value);
    fill(optionsHost, options.element);
    fill(takes, KINDS[kind.value].takes);
    describeTarget(target, kind.value, name);
  }

  async function choose(files) {
    if (isSending) return;
    fill(status, files.length > 1 && errorNotice(new Error("Upload one file at a time.")));
    if (files.length !== 1) return;
    [file] = files;
    fill(chosen, h("strong", {}, file.name), ` ${fileSize(file.size)}`);
    if (!kept.name) name.value = suggestedName(file);
    if (!kept.kind) kind.value = await suggestedKind(file);
    submit.disabled = false;
    describe();
  }

  async function upload() {
    const path = `${kind.value}/${name.value}`;
    submit.disabled = isSending = true;
    fill(status, h("p.notice", {}, "Sending and reading the file…", h("progress", { "aria-label": "Upload" })));
    try {
      const receipt = await send(path, file, options.values());
      dialog.close();
      await visit(path);
      announceChange({ ...receipt, path, file: file.name });
    } catch (error) {
      const heading = error.status >= 400 && error.status < 500 ? "Nothing was stored." : "It is safe to try again.";
      const notice = h("p.notice.bad", { role: "alert" }, h("strong", {}, heading), error.message);
      fill(status, notice);
      if (options.offerRemedy(error.message))
        notice.append(h("strong", {}, "Check the marked field, and upload again."));
      submit.disabled = isSending = false;
      if (!dialog.open) complain(new Error(`${file.name}: ${error.message}`));
    }
  }

  const dialog = openDialog(
    "Upload observations",
    upload,
    h("label.drop-zone", {}, picker, chosen),
    h("div.fields", {}, field("Kind", kind, takes), field("Model", name, target)),
    status,
    optionsHost,
    h("footer", {}, h("button", { type: "button", onclick: () => dialog.close() }, "Close"), submit),
  );
  dialog.addEventListener("close", closed);
  kind.value = givenKind ?? kind.value;
  describe();
  return choose;
}

async function send(path, file, { settings, query }) {
  // The server would hang up on a body that is too large, and the browser would then hide its reason.
  const { max_body_bytes: most } = await call("limits");
  if (file.size > most)
    throw new Problem(413, `The file is over this server's limit of ${fileSize(most)}. Send it in parts.`);
  if (Object.keys(settings).length) await call(path, { method: "PUT", json: settings });
  // The key is kept until its reply arrives, so a file sent again is not stored twice, even from a new page.
  const unanswered = JSON.stringify(["robocast-upload", path, file.name, file.size, file.lastModified]);
  const earlier = localStorage.getItem(unanswered);
  const key = earlier ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  localStorage.setItem(unanswered, key);
  const headers = { "Content-Type": "application/octet-stream", "Idempotency-Key": key };
  const request = { method: "POST", body: file, headers, query: { ...query, wait: 0 } };
  const receipt = await call(`${path}/observations`, request).catch((error) => {
    const wasStored = error.status === 409 && error.message.includes("Idempotency-Key");
    const neverStored = !earlier && error.status >= 400 && error.status < 500;
    if (wasStored || neverStored) localStorage.removeItem(unanswered);
    if (!wasStored) throw error;
    throw new Problem(409, "The model has this file already, read in another way. Upload again to add it once more.");
  });
  localStorage.removeItem(unanswered);
  return receipt;
}

/** Says whether the name is new. The list is asked, since a 404 would show as an error in the browser's log. */
async function describeTarget(host, kind, input) {
  const name = input.value;
  fill(host, "Letters, digits, _ . and -");
  if (!input.validity.valid) return;
  const justBefore = name.slice(0, -1) + String.fromCharCode(name.charCodeAt(name.length - 1) - 1);
  const page = await call(kind, { query: { after: justBefore.padEnd(64, "z"), limit: 1 } }).catch(() => null);
  if (!page || input.value !== name) return;
  const [found] = page.models;
  fill(
    host,
    found?.name === name
      ? h("strong", {}, `Adds to the ${counted(found.observations, "row")} that it has`)
      : "A new model",
  );
}

function suggestedName(file) {
  const stem = file.name
    .replace(/(\.\w+)?(\.gz)?$/, "")
    .normalize("NFKD")
    .replace(/\p{Mark}/gu, "");
  return (
    stem
      .match(/[A-Za-z0-9]+/g)
      ?.join("-")
      .slice(0, 64) ?? "my-model"
  );
}

async function suggestedKind(file) {
  const [header] = (
    await file
      .slice(0, 2000)
      .text()
      .catch(() => "")
  ).split("\n");
  return Object.keys(KINDS).findLast((kind) => KINDS[kind].sign.test(`${file.name}\n${header}`.toLowerCase()));
}

export function receiptNotice({ path, file, batch, accepted, skipped, columns }) {
  async function takeBack() {
    await call(`${path}/observations`, { method: "DELETE", query: { batch } });
    fill(notice, `The rows of ${file} were taken back.`);
    announceChange();
  }
  const renamed = Object.entries(columns).filter(([column, header]) => column !== header);
  const notice = h(
    "p.notice.good",
    { role: "status" },
    h(
      "span.grow",
      {},
      `Stored ${counted(accepted, "row")} from ${file}. `,
      skipped > 0 && `Skipped ${number(skipped)} with an empty value. `,
      renamed.length > 0 && `Read ${renamed.map(([column, header]) => `“${header}” as ${column}`).join(", ")}.`,
    ),
    batch && action("Take back", takeBack, "small"),
  );
  return notice;
}
