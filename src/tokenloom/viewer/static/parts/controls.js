// Small things that several views use.

import { address, go, here } from "../address.js";
import { html } from "../dom.js";
import { number, place } from "../format.js";
import { clamp } from "../numbers.js";

export const failure = (error) => html("p.failure", { role: "alert" }, error.message);
export const notes = (texts) => texts.map((text) => html("p.note", null, text[0].toUpperCase() + text.slice(1)));
export const card = (title, ...content) => html("section.card", null, html("h2", null, title), content);

/** Pairs of a name and its value. Those without a value are left out. */
export function facts(pairs, style = "listed") {
  const given = pairs.filter(([, value]) => value != null && value !== false);
  return html(
    `dl.facts.${style}`,
    null,
    given.map(([name, value]) => [html("dt", null, name), html("dd", null, value)]),
  );
}

/** A heading that starts with # is of a column of numbers. */
export function table(headings, rows) {
  const cell = (tag) => (content, at) => html(tag + (headings[at].startsWith("#") ? ".figure" : ""), null, content);
  const head = html("tr", null, headings.map((text) => text.replace("#", "")).map(cell("th")));
  const body = rows.map((row) => html("tr", null, row.map(cell("td"))));
  return html("table", null, html("thead", null, head), html("tbody", null, body));
}

/** A link that looks like a button, and is dead without a `target`. */
export const button = (label, target, attributes = {}) => html("a.button", { href: target, ...attributes }, label);

/** A heading that moves through numbered things, with the keys that do so. */
export function stepper(noun, value, first, last, addressOf) {
  const [before, after] = [value > first && addressOf(value - 1), value < last && addressOf(value + 1)];
  const field = html("input", {
    id: "number",
    type: "number",
    min: first,
    max: last,
    value,
    "aria-label": noun,
    style: { width: `${String(last).length + 2.5}ch` },
    onchange: () => field.value && field.reportValidity() && go(addressOf(field.valueAsNumber)),
  });
  const content = [
    html("h1", null, noun, field, html("span.quiet", null, first ? `of ${number(last)}` : `of 0–${number(last)}`)),
    html(
      "div.group",
      null,
      button("←", before, { id: "before", "aria-label": `The ${noun.toLowerCase()} before` }),
      button("→", after, { id: "after", "aria-label": `The ${noun.toLowerCase()} after` }),
    ),
  ];
  // From the address and not the page, so that a key held down loses no press to a slow answer.
  const move = (by) => () => go(addressOf(clamp(Number(here().number ?? first) + by, first, last)));
  return { content, keys: { ArrowLeft: move(-1), ArrowRight: move(1) } };
}

/** A stretch of a document, named by its source line. */
export function sourceLink({ corpus, document, start, length, source }, marked = true) {
  const target = address("document", document, { corpus, ...(marked && { start, length }) });
  return html("a.source", { href: target, title: place(source) }, html("bdi", null, place(source, corpus)));
}

/** Something that is slow to come, and that the view does not wait for. */
export function later(promise, attributes = {}) {
  const holder = html("div.later", { "aria-busy": "true", ...attributes });
  promise.catch(failure).then((content) => {
    holder.append(html("div", null, content));
    holder.ariaBusy = "false";
  });
  return holder;
}
