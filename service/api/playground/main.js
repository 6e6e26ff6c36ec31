// The page's state is one request. Every edit changes it and asks the server again.

import { readAddress, saveNow, saveSoon } from "./address.js";
import { call, fromJson, toCurl, toJson } from "./api.js";
import { Board } from "./board.js";
import { byId, el, setOptions } from "./dom.js";
import { Editor } from "./editor.js";
import { clearError, showErrorAt } from "./errors.js";
import { extraNumbers } from "./fields.js";
import { showExplanation, showMessage } from "./why.js";

const ORDER_SHOWN = 6;
const SLOW_MS = 700; // after which the figures on show are marked as old

let tasks, defaultTask, task, request;
let view = "table";
let edits = 0; // an answer to an earlier edit must not report on the fields of a later one
let asking = false;
let unreadable = null; // JSON that is no request: its text, and the error
const leftAs = new Map(); // each task's last state

const editor = new Editor(byId("view-table"), edited);
const board = new Board(byId("board"), {
  onPick: pick,
  onDrag(at, name) {
    editor.sync(at, name);
    unreadable = null;
    showText();
    pick(String(request.alternatives[at].id));
  },
});

async function start() {
  const described = await call("playground/tasks");
  tasks = new Map(described.tasks.map((each) => [each.name, each]));
  defaultTask = described.default_task;
  setOptions(byId("task"), [...tasks.keys()]);
  open(readAddress());
}

/** Shows a state as `save` gives it. What it leaves out is the task's default. */
function open(state) {
  task = tasks.get(state.task) ?? tasks.get(defaultTask) ?? [...tasks.values()][0];
  byId("task").value = task.name;
  byId("about").textContent = `${task.name}, release ${task.version}. ${task.source}`;
  const numbers = task.fields.alternatives.filter(({ kind }) => kind === "numeric");
  setOptions(byId("feature"), numbers.map(({ name }) => name), state.feature ?? task.price);
  setOptions(byId("model"), task.models, state.model ?? task.default_model);
  [request, unreadable] = [structuredClone(task.example), null];
  for (const text of [state.search, state.draft]) if (text !== undefined) readJson(text);
  editor.show(task, request);
  layOut(state.offer ?? "");
  showView(unreadable ? "json" : view);
  leftAs.set(task.name, state);
}

function save() {
  const unless = (usual, value) => (value === usual ? undefined : value);
  const state = {
    task: task.name,
    model: unless(task.default_model, byId("model").value),
    feature: unless(task.price, byId("feature").value),
    offer: unless(byId("offer").options[0]?.value ?? "", byId("offer").value),
    search: unless(JSON.stringify(task.example), JSON.stringify(request)),
    draft: unreadable?.text,
  };
  leftAs.set(task.name, state);
  saveSoon(state);
}

function readJson(text) {
  try {
    [request, unreadable] = [fromJson(text), null];
  } catch (error) {
    unreadable = { text, error };
  }
}

function layOut(picked = byId("offer").value) {
  const offers = request.alternatives;
  setOptions(byId("offer"), offers.map(({ id }) => String(id)), picked);
  const wanted = request.policy?.maximize;
  const earnings = new Set([...extraNumbers(task, offers).map(({ name }) => name), task.price, wanted]);
  const goals = [...earnings].filter(Boolean).map((name) => new Option(`the most ${name}`, name));
  byId("goal").replaceChildren(new Option("likeliest first", ""), ...goals);
  byId("goal").value = wanted ?? "";
  board.layOut(task, request, task.fields.alternatives.find(({ name }) => name === byId("feature").value));
  board.mark(byId("offer").value);
}

function edited() {
  unreadable = null;
  layOut();
  changed();
}

function pick(id) {
  byId("offer").value = id;
  board.mark(id);
  changed();
}

function changed() {
  save();
  refresh();
}

const curl = () => toCurl(task.name, byId("model").value, request);

function showText() {
  if (view === "json") byId("json").value = unreadable?.text ?? toJson(request);
  if (view === "curl") byId("curl").textContent = curl();
}

/** One call at a time: edits made meanwhile are folded into the next. */
async function refresh() {
  edits++;
  if (unreadable) showError(unreadable.error);
  if (asking) return;
  asking = document.body.ariaBusy = true;
  for (let asked; asked !== edits && !unreadable; ) {
    asked = edits;
    const isCurrent = () => asked === edits;
    const slow = setTimeout(() => document.body.classList.add("waiting"), SLOW_MS);
    await ask(isCurrent).catch((error) => isCurrent() && showError(error));
    clearTimeout(slow);
  }
  document.body.classList.remove("waiting");
  asking = document.body.ariaBusy = false;
}

async function ask(isCurrent) {
  const [asked, model] = [request, byId("model").value];
  const { results, warnings = [] } = await call(`compare/${task.name}`, { ...request, top_k: null, models: null });
  if (asked !== request) return;
  board.fill(results); // also when overtaken, so that the bars move during a drag
  if (!isCurrent()) return;
  clearError();
  byId("warnings").replaceChildren(...warnings.map(({ field, message }) => el("li", {}, `${field}: ${message}`)));
  const ids = results.find((each) => each.model === model)?.ranking?.map(({ id }) => id) ?? [];
  const order = ids.slice(0, ORDER_SHOWN).join(" › ") + (ids.length > ORDER_SHOWN ? " › …" : "");
  byId("order").textContent = order && `${model} ranks ${order}`;
  if (!request.alternatives.length) return showMessage(byId("reasons"), "Add an offer to begin.");
  const question = { model, ids: [byId("offer").value], feature: byId("feature").value || null };
  await call(`explain/${task.name}`, { ...request, ...question, top_k: null }).then(
    (answer) => isCurrent() && showExplanation(byId("reasons"), task.fields.alternatives, answer),
    (error) => isCurrent() && showMessage(byId("reasons"), error.message),
  );
}

function showError(error) {
  if (view === "json" && (unreadable || error.field)) return showErrorAt(byId("json"), error.message);
  if (unreadable) return showErrorAt(null, `The JSON has a mistake: ${error.message}`);
  const input = view === "table" && error.field && editor.inputAt(error.field);
  showErrorAt(input, input ? error.cause : error.message);
}

function showView(name) {
  view = name;
  for (const radio of byId("views").elements) {
    radio.checked = radio.value === view;
    byId(`view-${radio.value}`).hidden = !radio.checked;
  }
  showText();
  refresh();
}

function goTo(state) {
  saveNow();
  open(state);
  save();
  saveNow();
}

onhashchange = () => tasks && open(readAddress());
byId("task").onchange = ({ target }) => goTo({ ...leftAs.get(target.value), task: target.value });
byId("reset").onclick = () => goTo({ task: task.name });
byId("retry").onclick = () => (task ? refresh() : start().catch(showError));
byId("views").onchange = ({ target }) => showView(target.value);
byId("offer").onchange = ({ target }) => pick(target.value);
byId("feature").onchange = () => {
  layOut();
  changed();
};
byId("model").onchange = () => {
  showText();
  changed();
};
byId("goal").onchange = ({ target }) => {
  const { maximize, ...rules } = request.policy instanceof Object ? request.policy : {};
  request.policy = target.value ? { ...rules, maximize: target.value } : rules;
  if (!Object.keys(request.policy).length) delete request.policy;
  edited();
  showText();
};
byId("json").oninput = ({ target }) => {
  readJson(target.value);
  editor.show(task, request);
  layOut();
  changed();
};
byId("copy").onclick = async ({ target }) => {
  try {
    await navigator.clipboard.writeText(curl());
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy as curl"), 1500);
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP, so offer the text instead.
    showView("curl");
    getSelection().selectAllChildren(byId("curl"));
  }
};

start().catch(showError);
