// The server's routes. Addresses are relative, so the page works under any path prefix.

export class Refusal extends Error {
  constructor(message, field) {
    // The server puts the field before the cause; beside its input, the cause is enough.
    super(message);
    this.field = field;
    this.cause = field && message.startsWith(`${field}: `) ? message.slice(field.length + 2) : message;
  }
}

const TIMEOUT_MS = 15_000;

const address = (path) => new URL(path, location.origin + location.pathname);

export async function call(path, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(address(path), { ...options, signal }).catch(() => {
    throw new Refusal(signal.aborted ? "The server did not answer in time." : "The server cannot be reached.");
  });
  if (response.ok) return response.json();
  const { error, field } = await response.json().catch(() => ({}));
  throw new Refusal(error ?? `The server answered ${response.status}.`, field);
}

/** A request with one offer or action on a line. */
export function toJson(request) {
  const parts = Object.entries(request).map(([key, value]) => {
    const rows = Array.isArray(value) && value.map((row) => `\n    ${JSON.stringify(row)}`);
    return `  ${JSON.stringify(key)}: ${rows?.length ? `[${rows}\n  ]` : JSON.stringify(value)}`;
  });
  return `{\n${parts.join(",\n")}\n}`;
}

const isRecord = (value) => value?.constructor === Object;

/** Only the shape that the table needs is checked here; the server judges the values. */
export function fromJson(text) {
  // A JavaScript number would round a long id; as text it means the same to the server.
  const keepDigits = (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value;
  const request = JSON.parse(text, keepDigits);
  if (!isRecord(request)) throw new Refusal("expected an object with a list of alternatives");
  for (const [key, rows] of [["alternatives", request.alternatives], ["history", request.history ?? []]]) {
    if (!Array.isArray(rows) || !rows.every(isRecord)) {
      throw new Refusal(`${key}: expected a list of objects`);
    }
  }
  if (!isRecord(request.context ?? {})) throw new Refusal("context: expected an object");
  return request;
}

export function toCurl(task, model, request) {
  const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
  return [
    `curl ${quoted(address(`rank/${task}`).href)}`,
    `-H 'Content-Type: application/json'`,
    `-H ${quoted(`X-Model: ${model}`)}`,
    `-d ${quoted(toJson(request))}`,
  ].join(" \\\n  ");
}
