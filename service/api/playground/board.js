// Offers down, models across. Rows keep their listed order, so a slider stays under the pointer.

import { duration, el, percent, spoken } from "./dom.js";

export class Board {
  #rows = new Map(); // by the offer's id
  #results = [];

  constructor(table, { onDrag, onPick }) {
    Object.assign(this, { table, onDrag, onPick });
  }

  /** Lay out the rows and sliders; `fill` then moves the bars without rebuilding anything. */
  layOut(task, offers, field) {
    const scale = field && scaleOf(field, offers);
    this.#rows.clear();
    const rows = offers.map((offer, at) => {
      const id = String(offer.id);
      const cells = new Map(task.models.map((model) => [model, shareCell(model)]));
      const row = el(
        "tr",
        {},
        el("th", { scope: "row" }, el("button", { onclick: () => this.onPick(id), title: `Explain ${id}` }, id)),
        field && this.#slider(offer, at, field, scale),
        [...cells.values()],
      );
      this.#rows.set(id, { row, cells });
      return row;
    });
    const titles = task.models.map((model) =>
      el("th", { scope: "col" }, model, model === task.default_model && el("small", {}, "default")),
    );
    this.columnsBefore = field ? 2 : 1;
    this.table.replaceChildren(
      el("thead", {}, el("tr", {}, el("th", {}, "Offer"), field && el("th", {}, field.name), titles)),
      el("tbody", {}, rows),
      el("tfoot"),
    );
    // The last answer stands until the next, so that typing does not make the bars blink.
    this.fill(task === this.task ? this.#results : []);
    this.task = task;
  }

  fill(results) {
    this.#results = results;
    // One scale for all models, in steps of a quarter, so that a bar's length follows its share.
    const highest = Math.max(0, ...results.map(({ ranking }) => ranking?.[0]?.probability ?? 0));
    const full = Math.ceil(highest * 4) / 4;
    for (const { model, ranking = [] } of results) {
      for (const { id, rank, probability } of ranking) {
        const cell = this.#rows.get(String(id))?.cells.get(model);
        if (!cell) continue;
        cell.classList.toggle("first", rank === 1);
        cell.querySelector(".rank").textContent = `#${rank}`;
        cell.querySelector(".value").textContent = percent(probability);
        cell.style.setProperty("--size", probability / full);
      }
    }
    const timing = (title, content) =>
      el(
        "tr",
        {},
        el("th", { scope: "row", colSpan: this.columnsBefore }, title),
        results.map((result) => el("td", { "data-model": result.model }, content(result))),
      );
    const solving = ({ solver, solver_seconds: seconds }) =>
      seconds ? [duration(seconds), el("small", {}, solver?.replace("_", " ") ?? "its members'")] : "";
    this.table.tFoot.replaceChildren(
      timing("Network time", (result) => result.error ?? duration(result.network_seconds)),
      results.some((result) => result.solver_seconds) ? timing("Solver time", solving) : "",
    );
  }

  mark(picked) {
    for (const [id, { row }] of this.#rows) row.classList.toggle("picked", id === picked);
  }

  #slider(offer, at, field, scale) {
    const value = offer[field.name];
    const shown = el("span", {}, value == null ? "–" : spoken(value, field));
    const slider = el("input", {
      type: "range",
      ...scale,
      value: Number(value),
      "aria-label": `Drag the ${field.name} of ${offer.id}`,
      oninput: () => {
        offer[field.name] = slider.valueAsNumber;
        shown.textContent = spoken(slider.valueAsNumber, field);
        this.onDrag(at, field.name);
      },
    });
    return el("td", { className: "drag" }, el("div", {}, slider, shown));
  }
}

const shareCell = (model) =>
  el(
    "td",
    { className: "share", "data-model": model },
    el("span", { className: "value" }, "–"),
    el("span", { className: "rank" }),
    el("div", { className: "bar" }),
  );

/** From half the lowest value to half again the highest, in round steps. */
function scaleOf(field, offers) {
  const known = offers.map((offer) => Number(offer[field.name] ?? NaN)).filter(Number.isFinite);
  const values = known.some(Boolean) ? known : [0, field.typical || 1];
  const [lowest, highest] = [Math.min(...values), Math.max(...values)];
  const [low, high] = [lowest - Math.abs(lowest) / 2, highest + Math.abs(highest) / 2];
  const step = Math.max(Number(`1e${Math.floor(Math.log10(high - low)) - 2}`), field.whole ? 1 : 0);
  const onGrid = (steps) => Number((steps * step).toPrecision(12));
  return { min: onGrid(Math.floor(low / step)), max: onGrid(Math.ceil(high / step)), step };
}
