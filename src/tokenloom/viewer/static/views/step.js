// One step: its place on the loss curve, a map of its batch, and its rows.

import { address, go } from "../address.js";
import { get, subject } from "../api.js";
import { html } from "../dom.js";
import { count, measured, number } from "../format.js";
import { walk } from "../keys.js";
import { batchMap } from "../parts/batch-map.js";
import { button, later, notes, stepper } from "../parts/controls.js";
import { loadCurve, spikesAround } from "../parts/curve.js";
import { endless } from "../parts/endless.js";
import { plot } from "../parts/plot.js";
import { rowCard } from "../parts/row.js";
import { marking } from "../parts/tokens.js";
import { toggleBreaks } from "../settings.js";

const ORDERS = { "": "Batch order", unusual: "Unusual first", repetition: "Repetition", rarity: "Rare tokens" };

/** A trainer that logs every few steps gives one figure for all of them. */
function lossBadge(curve, step) {
  const index = curve.indexOf(step);
  if (index === curve.steps.length) return null;
  const [since, until] = [(curve.steps[index - 1] ?? 0) + 1, curve.steps[index]];
  const isSpike = curve.spikes.some(({ first, peak }) => first <= index && index <= peak);
  const text = `${isSpike ? "Spike: loss" : "loss"} ${measured(curve.losses[index])}`;
  const span = since < until && html("span", null, ` · logged after steps ${number(since)}–${number(until)}`);
  return html(isSpike ? "span.badge.alarm" : "span.badge", { id: "loss" }, text, span);
}

function legend() {
  const entry = (name, sample, meaning) => [html(name, null, sample), html("span", null, meaning)];
  return html(
    "div.legend.tint-0",
    null,
    entry("span.token", "text", "has loss"),
    entry("span.token.idle", "text", "has none"),
    entry("span.token.beyond", "text", "only a target"),
    entry("span.padding", "", "padding"),
  );
}

function breaksSwitch() {
  const checked = document.documentElement.dataset.breaks === "on";
  return html("input", { type: "checkbox", checked, onchange: toggleBreaks });
}

export async function stepView(place, signal) {
  const [asked, order] = [place.number ?? 1, place.order ?? ""];
  // As text, since 0 would otherwise be left out as a default, and step 1 shown in its place.
  const load = (from) => get("rows", { step: String(asked), order, from }, signal);
  const [page, curve] = await Promise.all([load(place.from), subject.has_losses && loadCurve()]);
  const [step, first] = [Number(asked), Number(place.from ?? 0)];
  const stepAt = (at) => at && address("step", at, { order });
  const rankAt = (from) => address("step", step, { order, from });
  const orderedBy = (order) => address("step", step, { order });

  if (curve && (step < curve.range?.[0] || step > curve.range?.[1])) curve.range = null;
  const spikes = curve ? spikesAround(curve, step).map(stepAt) : [];
  const heading = stepper("Step", step, 1, subject.run.steps, stepAt);
  const orders = Object.entries(ORDERS).map(([name, label]) =>
    button(label, orderedBy(name), { id: `order-${name}`, "aria-current": name === order && "true" }),
  );
  const bar = html(
    "div.bar",
    null,
    heading.content,
    curve &&
      curve.spikes.length > 0 &&
      html("div.group", null, button("← Spike", spikes[0]), button("Spike →", spikes[1])),
    curve && lossBadge(curve, step),
    html("span.spacer"),
    subject.has_tokens && html("div.group", { role: "group", "aria-label": "Order of rows" }, orders),
  );

  const breaks = breaksSwitch();
  const side = html(
    "aside.card",
    null,
    html("h2", null, `${count(subject.run.rows, "row")} × ${number(subject.run.length)}`),
    later(get("map", { step, order }, signal).then((map) => batchMap(map, first, rankAt))),
    legend(),
    subject.has_text && html("label", null, breaks, "Line breaks"),
  );
  const rows = endless(
    page.rows.map((row, at) => rowCard(row, at ? undefined : marking(place.column, place.length))),
    first,
    subject.run.rows,
    async (from) => (await load(from)).rows.map((row) => rowCard(row)),
  );
  const earlier =
    first > 0 && button(`↑ Back to the ${count(first, "row")} above`, rankAt(0), { class: "button more" });
  return {
    title: `Step ${number(step)}`,
    content: [
      bar,
      subject.has_tokens && !subject.has_text && notes(["These are ids. Pass --tokenizer to read them as text."]),
      curve && html("div.card", null, plot(curve, { step, addressOf: stepAt }).content),
      html("div.columns", null, html("div", null, earlier, rows), side),
    ],
    keys: {
      ...heading.keys,
      ...walk(".row"),
      p: () => go(spikes[0]),
      n: () => go(spikes[1]),
      u: () => subject.has_tokens && go(orderedBy(order ? "" : "unusual")),
      b: () => breaks.click(),
    },
  };
}
