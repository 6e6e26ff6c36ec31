// Offers down, models across. Rows keep their listed order, so a slider stays under the pointer.

import { duration, el, percent, spoken } from "./dom.js";
import { extraNumbers, valueOf } from "./fields.js";

export class Board {
  #rows = new Map(); // by the offer's id
  #results = [];

  constructor(table, { onDrag, onPick }) {
    Object.assign(this, { table, onDrag, onPick });
  }

  /** Lay out the rows and sliders; `fill` then moves the bars without rebuilding anything. */
  layOut(task, request, field) {
    const offers = request.alternatives;
    this.request = request;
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
    const standing = task === this.task ? this.#results : [];
    this.task = task;
    this.fill(standing);
  }

  fill(results) {
    this.#results = results;
    for (const { model, ranking = [] } of results) {
      for (const { id, rank, probability } of ranking) {
        const cell = this.#rows.get(String(id))?.cells.get(model);
        if (!cell) continue;
        cell.classList.toggle("first", rank === 1);
        cell.querySelector(".rank").textContent = `#${rank}`;
        cell.querySelector(".value").textContent = percent(probability);
        cell.style.setProperty("--size", probability); // a full bar is always 100%
      }
    }
    const line = (title, content) =>
      el(
        "tr",
        {},
        el("th", { scope: "row", colSpan: this.columnsBefore }, title),
        results.map((result) => el("td", { "data-model": result.model }, content(result))),
      );
    const solving = ({ solver, solver_seconds: seconds }) =>
      seconds ? [duration(seconds), el("small", {}, solver?.replace("_", " ") ?? "its members'")] : "";
    const hasDemand = results.some(({ conversion }) => conversion != null);
    const earned = this.request.policy?.maximize ?? extraNumbers(this.task, this.request.alternatives)[0]?.name;
    this.table.tFoot.replaceChildren(
      hasDemand ? line("Chance of a booking", ({ conversion }) => el("b", {}, percent(conversion ?? 0))) : "",
      hasDemand && earned ? line(`Expected ${earned}`, (result) => this.#expected(result, earned)) : "",
      line("Network time", (result) => result.error ?? duration(result.network_seconds)),
      results.some((result) => result.solver_seconds) ? line("Solver time", solving) : "",
    );
  }

  mark(picked) {
    for (const [id, { row }] of this.#rows) row.classList.toggle("picked", id === picked);
  }

  #expected({ ranking = [] }, name) {
    const values = new Map(this.request.alternatives.map((offer) => [offer.id, valueOf(offer, name)]));
    const total = ranking.reduce((sum, each) => sum + each.booking_probability * values.get(each.id), 0);
    return Number.isFinite(total) ? total.toFixed(2) : "–";
  }

  #slider(offer, at, field, scale) {
    const value = valueOf(offer, field.name);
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

/** From half the lowest value to half again the highest, within what training saw, in round steps. */
function scaleOf(field, offers) {
  const known = offers.map((offer) => Number(valueOf(offer, field.name) ?? NaN)).filter(Number.isFinite);
  const values = known.some(Boolean) ? known : [0, field.typical || 1];
  const [lowest, highest] = [Math.min(...values), Math.max(...values)];
  const [least, most] = field.range?.[0] < field.range?.[1] ? field.range : [-Infinity, Infinity];
  const isShort = field.whole && most - least <= 10; // a flag, or a count of stars or stops
  const low = Math.min(lowest, isShort ? least : Math.max(least, lowest - Math.abs(lowest) / 2));
  const high = Math.max(highest, isShort ? most : Math.min(most, highest + Math.abs(highest) / 2));
  const step = Math.max(Number(`1e${Math.floor(Math.log10(high - low)) - 2}`), field.whole ? 1 : 0);
  const onGrid = (steps) => Number((steps * step).toPrecision(12));
  return { min: onGrid(Math.floor(low / step)), max: onGrid(Math.ceil(high / step)), step };
}
