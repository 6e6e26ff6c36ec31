// An explanation of one offer, as three small bar charts.

import { el, percent, signed, spoken } from "./dom.js";

const MAX_ROWS = 7;

export function showExplanation(root, fields, { explanations, feature, step, note, ranking }) {
  const [{ id, probability, features, elasticity, removal }] = explanations;
  if (!removal.length) return showMessage(root, `${id} has no rivals, so it is always chosen.`);
  const fieldOf = (name) => fields.find((field) => field.name === name);
  const effects = chart(
    `What gives it ${percent(probability)}`,
    "Points of share won or lost against its typical rival's value.",
    features.map(({ name, value, versus, effect }) => ({
      name,
      detail: [value, versus].map((each) => spoken(each, fieldOf(name))).join(" vs "),
      size: effect,
      text: signed(100 * effect, 1),
    })),
    "It is like its typical rival in every feature.",
  );
  const slope = (name, size, detail) => ({ name, detail, size, text: signed(size, 2) });
  const elasticities = chart(
    `If its ${feature} rises 1%`,
    `Elasticity: the % change in each offer's share, measured over ±${spoken(100 * step)}%.`,
    elasticity
      ? [
          { ...slope(id, elasticity.own, "its own share"), pinned: true },
          ...elasticity.cross.map((rival) => slope(rival.id, rival.elasticity)),
        ]
      : [],
    `This offer has no ${feature}.`,
  );
  const before = new Map(ranking.map((each) => [each.id, each.probability]));
  const diversion = chart(
    "If it is removed",
    "Each rival's share before and after, and the points that it gains or loses.",
    removal.map((rival) => {
      const gain = rival.probability - before.get(rival.id);
      const detail = `${percent(before.get(rival.id))} → ${percent(rival.probability)}`;
      return { name: rival.id, detail, size: gain, text: signed(100 * gain, 1) };
    }),
  );
  root.replaceChildren(
    el("div", { className: "charts" }, effects, feature && elasticities, diversion),
    el("p", { className: "aside" }, note),
  );
}

export function showMessage(root, text) {
  root.replaceChildren(el("p", { className: "aside" }, text));
}

function chart(title, caption, rows, whenEmpty) {
  const weight = (row) => (row.pinned ? Infinity : Math.abs(row.size));
  const shown = rows.toSorted((a, b) => weight(b) - weight(a)).slice(0, MAX_ROWS);
  const sizes = shown.map((row) => row.size);
  const left = Math.min(0, ...sizes);
  const span = Math.max(0, ...sizes) - left || 1;
  const line = ({ name, detail, size, text }) => {
    const bar = el("div", { className: size < 0 ? "swing down" : "swing" });
    bar.style.setProperty("--zero", -left / span);
    bar.style.setProperty("--from", (Math.min(0, size) - left) / span);
    bar.style.setProperty("--size", Math.abs(size) / span);
    const label = el("div", { title: `${name} ${detail ?? ""}` }, String(name), detail && el("small", {}, detail));
    return el("li", {}, label, bar, el("b", {}, text));
  };
  const rest = rows.length - shown.length;
  return el(
    "div",
    {},
    el("h3", {}, title),
    el("p", { className: "aside" }, rows.length ? caption : whenEmpty),
    el("ul", {}, shown.map(line)),
    rest > 0 && el("p", { className: "aside" }, `and ${rest} smaller`),
  );
}
