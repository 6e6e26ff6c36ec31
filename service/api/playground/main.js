// The page's state is one request. Every edit changes it and asks the server again.

import { call, fromJson, toCurl, toJson } from "./api.js";
import { Board } from "./board.js";
import { byId, el, setOptions } from "./dom.js";
import { Editor } from "./editor.js";
import { showExplanation, showMessage } from "./why.js";

const ORDER_SHOWN = 6;

let tasks, task, request;
let view = "table";
let edits = 0; // an answer to an earlier edit must not report on the fields of a later one
let asking = false;
let unreadable = false; // the JSON view holds text that is no request

const editor = new Editor(byId("view-table"), changed);
const board = new Board(byId("board"), {
  onPick: pick,
  onDrag(at, name) {
    editor.sync(at, name);
    showText();
    pick(String(request.alternatives[at].id));
  },
});

async function start() {
  const described = await call("playground/tasks");
  tasks = new Map(described.tasks.map((each) => [each.name, each]));
  const wanted = location.hash.slice(1);
  setOptions(byId("task"), [...tasks.keys()], tasks.has(wanted) ? wanted : described.default_task);
  openTask();
}

function openTask() {
  task = tasks.get(byId("task").value);
  request = structuredClone(task.example);
  const numbers = task.fields.alternatives.filter(({ kind }) => kind === "numeric");
  setOptions(byId("feature"), numbers.map(({ name }) => name), task.price);
  setOptions(byId("model"), task.models, task.default_model);
  byId("offer").replaceChildren();
  byId("about").textContent = `${task.name}, release ${task.version}. ${task.source}`;
  editor.show(task, request);
  showText();
  changed();
}

function changed() {
  const offers = request.alternatives;
  setOptions(byId("offer"), offers.map(({ id }) => String(id)), byId("offer").value);
  board.layOut(task, offers, task.fields.alternatives.find(({ name }) => name === byId("feature").value));
  pick(byId("offer").value);
}

function pick(id) {
  byId("offer").value = id;
  board.mark(id);
  refresh();
}

function showText() {
  unreadable = false;
  if (view === "json") byId("json").value = toJson(request);
  if (view === "curl") byId("curl").textContent = toCurl(task.name, request);
}

/** One call at a time: edits made meanwhile are folded into the next. */
async function refresh() {
  edits++;
  if (asking) return;
  asking = document.body.ariaBusy = true;
  for (let asked; asked !== edits && !unreadable; ) {
    asked = edits;
    const isCurrent = () => asked === edits;
    await ask(isCurrent).catch((error) => isCurrent() && showError(error));
  }
  asking = document.body.ariaBusy = false;
}

async function ask(isCurrent) {
  const [asked, model] = [request, byId("model").value];
  const { results } = await call(`compare/${task.name}`, { ...request, top_k: null, models: null });
  if (asked !== request) return;
  board.fill(results); // also when overtaken, so that the bars move during a drag
  if (!isCurrent()) return;
  clearError();
  const ids = results.find((each) => each.model === model)?.ranking?.map(({ id }) => id) ?? [];
  const order = ids.slice(0, ORDER_SHOWN).join(" › ") + (ids.length > ORDER_SHOWN ? " › …" : "");
  byId("order").textContent = order && `${model} ranks ${order}`;
  if (!request.alternatives.length) return showMessage(byId("reasons"), "Add an offer to begin.");
  const question = { model, ids: [byId("offer").value], feature: byId("feature").value || null };
  await call(`explain/${task.name}`, { ...request, ...question }).then(
    (answer) => isCurrent() && showExplanation(byId("reasons"), task.fields.alternatives, answer),
    (error) => isCurrent() && showMessage(byId("reasons"), error.message),
  );
}

function clearError() {
  document.body.classList.remove("stale");
  byId("failure").hidden = true;
  byId("error")?.remove();
  const input = document.querySelector("[aria-invalid]");
  input?.removeAttribute("aria-invalid");
  input?.removeAttribute("aria-describedby");
}

function showError(error) {
  clearError();
  document.body.classList.add("stale");
  const inJson = view === "json" && (unreadable || error.field);
  const input = inJson ? byId("json") : view === "table" && error.field && editor.inputAt(error.field);
  if (!input) {
    byId("failure-text").textContent = error.message;
    byId("failure").hidden = false;
    return;
  }
  input.setAttribute("aria-invalid", true);
  input.setAttribute("aria-describedby", "error");
  input.after(el("div", { id: "error", role: "alert" }, inJson ? error.message : error.cause));
  input.closest("details")?.setAttribute("open", "");
  byId("error").scrollIntoView({ block: "nearest", inline: "nearest" });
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

byId("task").onchange = () => {
  history.replaceState(null, "", `#${byId("task").value}`);
  openTask();
};
byId("reset").onclick = openTask;
byId("retry").onclick = () => (task ? refresh() : start().catch(showError));
byId("feature").onchange = changed;
byId("model").onchange = refresh;
byId("offer").onchange = (event) => pick(event.target.value);
byId("views").onchange = (event) => showView(event.target.value);
byId("json").oninput = (event) => {
  try {
    request = fromJson(event.target.value);
  } catch (error) {
    unreadable = true;
    edits++;
    return showError(error);
  }
  unreadable = false;
  editor.show(task, request);
  changed();
};
byId("copy").onclick = async ({ target }) => {
  try {
    await navigator.clipboard.writeText(toCurl(task.name, request));
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy as curl"), 1500);
  } catch {
    // Browsers keep the clipboard from pages on plain HTTP, so offer the text instead.
    showView("curl");
    getSelection().selectAllChildren(byId("curl"));
  }
};

start().catch(showError);
