// The page's state in its address, so that a link, a reload and Back all show what was there.

const PAUSE_MS = 300; // each pause in the editing is one step back

let pending = null;

/** `#task?key=value`, as an object of strings. */
export function readAddress() {
  clearTimeout(pending?.timer);
  pending = null;
  const [task, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), task };
}

export function saveSoon({ task, ...rest }) {
  clearTimeout(pending?.timer);
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value !== undefined));
  pending = { hash: query.size ? `#${task}?${query}` : `#${task}`, timer: setTimeout(saveNow, PAUSE_MS) };
}

export function saveNow() {
  if (pending && pending.hash !== location.hash) history.pushState(null, "", pending.hash);
  pending = null;
}
