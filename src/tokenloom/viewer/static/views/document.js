// One document: a page of its text, its source, and the steps that saw it.

import { address, go, seenAt } from "../address.js";
import { get, subject } from "../api.js";
import { html } from "../dom.js";
import { count, number, place as placeOf } from "../format.js";
import { button, card, facts, later, stepper } from "../parts/controls.js";
import { endless } from "../parts/endless.js";
import { visible } from "../parts/text.js";
import { marking, tokenText } from "../parts/tokens.js";

const LEAD = 256; // tokens shown before a marked stretch

function corpusChoice(corpus) {
  const options = subject.corpora.map(({ name }, at) => html("option", { value: at, selected: at === corpus }, name));
  const onchange = (event) => go(address("document", 0, { corpus: event.target.selectedIndex }));
  return html("select", { id: "corpus", "aria-label": "Corpus", onchange }, options);
}

/** Only a page of a document is ever sent, however long it is. */
function pager(page, pageAt) {
  const [before, after] = [
    page.start > 0 && pageAt(Math.max(0, page.start - page.size)),
    page.stop < page.length && pageAt(page.stop),
  ];
  const slider = html("input", {
    id: "page",
    type: "range",
    min: 0,
    max: page.length - 1,
    step: page.size,
    value: page.start,
    "aria-label": "Place in the document",
    onchange: () => go(pageAt(slider.valueAsNumber)),
  });
  const content = html(
    "div.bar.pager",
    null,
    html("span", null, `Tokens ${number(page.start)}–${number(page.stop - 1)} of ${number(page.length)}`),
    slider,
    html(
      "div.group",
      null,
      button("← Page", before, { id: "page-before" }),
      button("Page →", after, { id: "page-after" }),
    ),
  );
  return { content: (before || after) && content, keys: { p: () => go(before), n: () => go(after) } };
}

async function sightings(which, signal) {
  const load = (from) => get("sightings", { ...which, from }, signal);
  const entry = (seen) =>
    html(
      "a.sighting",
      { href: seenAt(seen) },
      html("strong", null, `Step ${number(seen.step)}`),
      `row ${number(seen.row)}`,
      html("span.quiet", null, seen.whole ? "whole" : `${number(seen.start)}–${number(seen.start + seen.length - 1)}`),
    );
  const first = await load(0);
  if (!first.total) return html("p.quiet", null, "No step of this run holds it.");
  const list = endless(first.sightings.map(entry), 0, first.total, async (from) =>
    (await load(from)).sightings.map(entry),
  );
  return [html("p.quiet", null, `${count(first.total, "row")} of ${count(first.steps, "step")}`), list];
}

export async function documentView(place, signal) {
  const which = { corpus: place.corpus, document: place.number };
  const from = place.from ?? Math.max(0, (Number(place.start) || 0) - LEAD);
  const page = await get("document", { ...which, from }, signal);
  const [corpus, document] = [Number(place.corpus ?? 0), Number(place.number ?? 0)];
  const { start, length } = place;

  const heading = stepper("Document", document, 0, subject.corpora[corpus].documents - 1, (at) =>
    address("document", at, { corpus }),
  );
  const pages = pager(page, (at) => address("document", document, { corpus, from: String(at), start, length }));
  const marked = marking(start, length);
  const options = {
    isMarked: (index) => marked(page.start + index),
    explain: (index) => [
      ["in document", page.start + index],
      ["loss", page.tokens.learned[index] ? "yes" : "no"],
    ],
  };
  const text = page.tokens ? tokenText(page.tokens, options) : html("p.quiet", null, "The .bin is absent.");
  const fields = Object.entries(page.source.fields).map(([name, value]) => [
    name,
    html("bdi", null, visible(value ?? "null")),
  ]);
  const source = facts([
    ["tokens", number(page.length)],
    ["with loss", page.learned !== null && number(page.learned)],
    ...fields,
  ]);
  return {
    title: `Document ${number(document)}`,
    content: [
      html("div.bar", null, heading.content, subject.corpora.length > 1 && corpusChoice(corpus)),
      html(
        "div.columns",
        null,
        html(`div.card.tint-${corpus % 6}`, null, page.tokens && pages.content, text),
        html(
          "aside",
          null,
          card("Source", html("p.path", null, placeOf(page.source)), source),
          subject.run && card("Steps that saw it", later(sightings(which, signal), { id: "sightings" })),
        ),
      ),
    ],
    keys: { ...heading.keys, ...pages.keys },
  };
}
