// The search as a form, built from the task's fields. It edits the request object in place.

import { el, spoken } from "./dom.js";
import { extraNumbers, parsed, valueOf } from "./fields.js";

const ID = { name: "id", kind: "categorical" };

export class Editor {
  #inputs = new Map(); // by the path that the server's errors name, such as alternatives[2].price
  #lastEdited = null;

  constructor(root, onChange) {
    this.root = root;
    this.onChange = onChange;
  }

  show(task, request) {
    Object.assign(this, { task, request });
    this.#inputs.clear();
    const { context, alternatives, history } = task.fields;
    const wasOpen = this.root.querySelector("details")?.open;
    const title = task.takes_bookings
      ? "Rank as a returning traveller: their earlier bookings"
      : "History: what the visitor did before";
    const form = el(
      "div",
      {},
      context.length > 0 &&
        el("div", { className: "context" }, context.map((field) => this.#contextInput(field))),
      this.#table("alternatives", "offer", [ID, ...alternatives, ...extraNumbers(task, request.alternatives)]),
      history &&
        el(
          "details",
          { open: wasOpen },
          el("summary", {}, `${title} (${request.history?.length ?? 0})`),
          task.takes_bookings
            ? this.#table("history", "booking", [ID, ...history])
            : this.#table("history", "action", history),
        ),
      Object.entries(task.fields).flatMap(([part, fields]) =>
        (fields ?? []).map(({ name, levels = [] }) =>
          el("datalist", { id: listId(part, name) }, levels.map((level) => new Option(level))),
        ),
      ),
    );
    this.root.replaceChildren(form);
  }

  /** Show a value that was changed elsewhere. */
  sync(at, name) {
    this.#inputs.get(`alternatives[${at}].${name}`).value = this.request.alternatives[at][name];
  }

  /** The input that an error belongs to. Some errors name a column and no row. */
  inputAt(path) {
    const inputs = [this.#lastEdited, ...this.#inputs.values()];
    return this.#inputs.get(path) ?? inputs.find((input) => input?.isConnected && input.name === path);
  }

  #contextInput(field) {
    const input = this.#input((this.request.context ??= {}), field, "context", "context", field.name);
    return el("label", {}, el("span", {}, titled(field)), input);
  }

  #table(part, noun, fields) {
    const rows = this.request[part] ?? [];
    const row = (record, at) => {
      const cells = fields.map((field) => {
        const label = `${field.name} of ${noun} ${at + 1}`;
        return el("td", {}, this.#input(record, field, part, `${part}[${at}]`, label));
      });
      const remove = { className: "remove", "aria-label": `Remove ${noun} ${at + 1}`, title: "Remove" };
      const onclick = () => this.#remove(part, at);
      return el("tr", {}, cells, el("td", {}, el("button", { ...remove, onclick }, "×")));
    };
    const titles = fields.map((field) => el("th", { scope: "col", className: field.kind }, titled(field)));
    const table = el(
      "table",
      { className: "sheet" },
      el("thead", {}, el("tr", {}, titles, el("td"))),
      el("tbody", {}, rows.map(row)),
    );
    return el(
      "div",
      { id: part },
      el("div", { className: "scroll" }, table),
      el("button", { className: "add", onclick: () => this.#add(part) }, `+ Add ${noun}`),
    );
  }

  #input(record, field, part, where, label) {
    const value = valueOf(record, field.name) ?? "";
    const text = Array.isArray(value) ? value.join(field.separator) : String(value);
    const hints = { date: "YYYY-MM-DD", list: "a, b" };
    // Text inputs throughout: a number input would hide what was typed from the server's check.
    const input = el("input", {
      name: field.name,
      value: text,
      className: field.kind,
      size: Math.min(Math.max(text.length, field.optional ? 6 : 4), 26),
      placeholder: field.optional ? "optional" : (hints[field.kind] ?? ""),
      title: rangeOf(field),
      autocomplete: "off",
      spellcheck: false,
      "aria-label": label,
      oninput: () => {
        const typed = parsed(input.value, field);
        if (typed === undefined) delete record[field.name];
        else record[field.name] = typed;
        this.#lastEdited = input;
        this.onChange();
      },
    });
    if (field.levels?.length) input.setAttribute("list", listId(part, field.name));
    this.#inputs.set(`${where}.${field.name}`, input);
    return input;
  }

  #add(part) {
    const rows = (this.request[part] ??= []);
    const booked = this.task.takes_bookings ? this.request.alternatives.at(-1) : undefined;
    const copy = structuredClone(rows.at(-1) ?? this.task.example[part]?.[0] ?? booked ?? {});
    if (part === "alternatives") {
      let number = rows.length + 1;
      while (rows.some(({ id }) => id === `offer-${number}`)) number++;
      copy.id = `offer-${number}`;
    }
    rows.push(copy);
    this.#redraw(`#${part} tbody tr:last-child input`);
  }

  #remove(part, at) {
    const rows = this.request[part];
    rows.splice(at, 1);
    const next = `tbody tr:nth-child(${Math.min(at + 1, rows.length)}) .remove`;
    this.#redraw(`#${part} ${rows.length ? next : ".add"}`);
  }

  #redraw(focus) {
    this.show(this.task, this.request);
    this.root.querySelector(focus).focus();
    this.onChange();
  }
}

/** A long column name may wrap between its words. */
const breakable = (name) => name.split(/(?<=[a-z])(?=[A-Z])|(?<=[_.])/).flatMap((word) => [word, el("wbr")]);

const titled = ({ name, unit }) => [...breakable(name), unit ? ` (${unit})` : null];

const listId = (part, name) => `levels-${part}-${encodeURIComponent(name)}`;

function rangeOf(field) {
  const [low, high] = (field.range ?? []).map((value) => spoken(value, field));
  return low ? `Trained on ${low} to ${high}` : "";
}
