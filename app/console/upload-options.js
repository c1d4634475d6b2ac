// How to read a file: folded away until the user wants them, or a refusal asks for one.

import { fill, h } from "./dom.js";
import { KINDS } from "./kinds.js";
import { field } from "./parts/controls.js";

const FIELDS = {
  timezone: {
    label: "Time zone",
    hint: "Of times without an offset",
    suggestions: ["UTC", ...Intl.supportedValuesOf("timeZone")],
    likely: Intl.DateTimeFormat().resolvedOptions().timeZone,
  },
  date_order: {
    label: "Date order",
    hint: "Of a date such as 03/04/2024",
    choices: { dmy: "Day first", mdy: "Month first" },
  },
  decimal: {
    label: "Decimal mark",
    hint: "Of a number such as 12.345",
    choices: { point: "Point", comma: "Comma" },
  },
  range_unit: {
    label: "Range unit",
    hint: "Of a new model",
    choices: { m: "Metres", mm: "Millimetres" },
    isSetting: true,
  },
  origin: { label: "Sensor position", hint: "Of a point cloud, as x,y,z" },
  topic: { label: "Topic", hint: "To read from a bag" },
  frame: { label: "Map frame", hint: "Of a bag" },
  pose: { label: "Pose", hint: "A bag's pose topic or frame" },
};

export function uploadOptions(kind) {
  const inputs = Object.fromEntries(KINDS[kind].options.map((name) => [name, control(name, FIELDS[name])]));
  const columns = Object.fromEntries(
    Object.keys(KINDS[kind].columns).map((name) => [name, h("input", { list: "headers" })]),
  );
  const headers = h("datalist", { id: "headers" });
  const fields = [
    ...Object.entries(columns).map(([name, input]) =>
      field(`${KINDS[kind].columns[name]} column`, input, "Its header in a table"),
    ),
    ...Object.entries(inputs).map(([name, input]) => field(FIELDS[name].label, input, FIELDS[name].hint)),
  ];
  const lists = Object.keys(inputs).map(
    (name) => FIELDS[name].suggestions && h("datalist", { id: `${name}-list` }, options(FIELDS[name].suggestions)),
  );
  const element = h(
    "details",
    {},
    h("summary", {}, "How to read the file"),
    h("div.fields", {}, fields),
    headers,
    lists,
  );

  function values() {
    const given = (group) =>
      Object.entries(group)
        .map(([name, input]) => [name, input.value.trim()])
        .filter(([, value]) => value);
    const part = (isSetting) =>
      Object.fromEntries(given(inputs).filter(([name]) => !!FIELDS[name].isSetting === isSetting));
    return {
      settings: part(true),
      query: {
        ...part(false),
        columns: given(columns)
          .map((pair) => pair.join(":"))
          .join(),
      },
    };
  }

  /** Marks the fields that a refusal names, as in `?timezone=` or `?columns=t:HEADER`. Returns whether it names any. */
  function offerRemedy(detail) {
    const asked = [
      ...Object.entries(columns).filter(([name]) =>
        new RegExp(`\\?columns=(${name}:| gives for ${name}\\b)`).test(detail),
      ),
      ...Object.entries(inputs).filter(([name]) => detail.includes(`?${name}=`) || detail.includes(`\`${name}\``)),
    ];
    for (const input of Object.values({ ...columns, ...inputs })) input.removeAttribute("aria-invalid");
    for (const [name, input] of asked) {
      input.setAttribute("aria-invalid", "true");
      input.value ||= FIELDS[name]?.likely ?? "";
    }
    if (detail.includes("?columns="))
      fill(headers, options(Array.from(detail.matchAll(/(['"])(.*?)\1/g), (quoted) => quoted[2])));
    element.open ||= asked.length > 0;
    asked[0]?.[1].focus();
    return asked.length > 0;
  }

  return { kind, element, values, offerRemedy };
}

function control(name, { choices, suggestions }) {
  if (!choices) return h("input", { list: suggestions && `${name}-list` });
  return h(
    "select",
    {},
    h("option"),
    Object.entries(choices).map(([value, label]) => h("option", { value }, label)),
  );
}

function options(values) {
  return values.map((value) => h("option", { value }));
}
