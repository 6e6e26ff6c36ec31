// Reading a field from an offer, and from what was typed.

const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** A dotted name is a key of its own, or else a path into a nested offer. */
export function valueOf(record, name) {
  const own = (from, key) => (from && Object.hasOwn(from, key) ? from[key] : undefined);
  return own(record, name) ?? name.split(".").reduce(own, record);
}

/** The numbers that offers carry and no model reads, such as a margin. */
export function extraNumbers(task, offers) {
  const known = new Set(["id", ...task.fields.alternatives.map(({ name }) => name)]);
  const numbers = offers.flatMap((offer) => Object.keys(offer).filter((key) => typeof offer[key] === "number"));
  return [...new Set(numbers)].filter((name) => !known.has(name)).map((name) => ({ name, kind: "numeric" }));
}

export function parsed(text, field) {
  if (!text.trim()) return field.kind === "list" && !field.optional ? "" : undefined;
  if (field.kind === "list") return items(text, field).join(field.separator);
  if (field.kind !== "numeric") return text;
  if (text === "true" || text === "false") return text === "true";
  return NUMBER.test(text.trim()) && Number.isFinite(Number(text)) ? Number(text) : text;
}

/** Commas part a list too, except within a level that has one. */
function items(text, { separator, levels }) {
  const parts = text.split(separator).flatMap((part) => (levels.includes(part.trim()) ? part : part.split(",")));
  return parts.map((part) => part.trim()).filter(Boolean);
}
