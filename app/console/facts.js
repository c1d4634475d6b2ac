// A report or settings as a list of names and values, whatever their shape.

import { h } from "./dom.js";
import { number } from "./format.js";

// Characters of one value. A setting may hold a whole URDF file.
const LONGEST = 160;

export function facts(object) {
  const rows = Object.entries(object).map(([name, value]) =>
    isObject(value) && Object.keys(value).length
      ? h("div.group", {}, h("dt", {}, name), h("dd", {}, facts(value)))
      : h("div", {}, h("dt", {}, name), h("dd", {}, shortened(text(value)))),
  );
  return h("dl.facts", {}, rows);
}

function text(value) {
  if (typeof value === "number") return number(value, 4);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "string") return value;
  if (value === null || !Object.keys(value).length) return "–";
  if (isObject(value)) return value.name ?? Object.entries(value).map(([name, each]) => `${name} ${text(each)}`).join(", ");
  return value.map(text).join(" · ");
}

function shortened(text) {
  return text.length > LONGEST ? `${text.slice(0, LONGEST)}…` : text;
}

function isObject(value) {
  return value !== null && typeof value === "object" && !Array.isArray(value);
}
