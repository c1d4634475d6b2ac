// Numbers and durations in words.

const LOCALE = "en-GB";
const UNITS = [
  ["year", 365.25 * 86400],
  ["week", 7 * 86400],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];

/** Whole numbers in full, and others to a few significant digits. */
export function number(value, digits = 3) {
  const isWhole = Number.isInteger(value) || Math.abs(value) >= 10 ** digits;
  return value.toLocaleString(LOCALE, isWhole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** What is only nearly certain never reads as certain. */
export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  if (share >= 0.995 && share < 1) return ">99%";
  return `${Math.round(100 * share)}%`;
}

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 0.995 * size) ?? UNITS.at(-1);
  return counted(Number((seconds / size).toPrecision(3)), unit);
}

export function fileSize(bytes) {
  return bytes < 2 ** 20 ? `${Math.ceil(bytes / 2 ** 10)} kB` : `${number(bytes / 2 ** 20)} MB`;
}

/** `no_return` as "No return". */
export function words(name) {
  return name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
}

/** The least and greatest of some numbers, ignoring nulls. `Math.min(...values)` fails on long lists. */
export function extent(values) {
  const known = values.filter(Number.isFinite);
  return [known.reduce((a, b) => Math.min(a, b), Infinity), known.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** The least of 1, 2, 5, 10, 20… times a power of ten that is at least `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}
