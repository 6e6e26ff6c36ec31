// Building elements and spelling numbers. Strings become text nodes, so none is ever read as markup.

const SECONDS_A_DAY = 86400;

export const byId = (id) => document.getElementById(id);

/** Keys with a dash are attributes; the rest are properties, handlers included. */
export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) node.setAttribute(key, value);
    else node[key] = value;
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export function setOptions(select, values, chosen) {
  select.replaceChildren(...values.map((value) => new Option(value, value)));
  if (values.includes(chosen)) select.value = chosen;
  select.closest("label").hidden = !values.length;
}

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function signed(value, places) {
  const digits = Math.abs(value).toFixed(places);
  return Number(digits) === 0 ? digits : (value < 0 ? "−" : "+") + digits;
}

export const duration = (seconds) =>
  seconds < 1e-3 ? `${Math.round(seconds * 1e6)} µs` : `${(seconds * 1e3).toFixed(1)} ms`;

export function spoken(value, { period, unit } = {}) {
  if (period === SECONDS_A_DAY && value >= 0 && value < period && value !== null) {
    return new Date(1000 * value).toISOString().slice(11, 16);
  }
  if (Array.isArray(value)) return value.join(", ") || "none";
  if (typeof value !== "number") return String(value ?? "unknown");
  const rounding = Math.abs(value) < 1 ? "maximumSignificantDigits" : "maximumFractionDigits";
  return value.toLocaleString("en", { [rounding]: 2 }) + (unit ? ` ${unit}` : "");
}
