// A phrase: its hits in context, and the tokens that follow it.

import { address, go, seenAt } from "../address.js";
import { get, subject, url } from "../api.js";
import { html } from "../dom.js";
import { count, number } from "../format.js";
import { walk } from "../keys.js";
import { share } from "../parts/bars.js";
import { button, card, failure, later, sourceLink, table } from "../parts/controls.js";
import { endless } from "../parts/endless.js";
import { quoted, visible } from "../parts/text.js";

function form({ q, ids }) {
  // Not an input element, which would drop a phrase's line breaks without a word.
  const field = html(
    "textarea",
    {
      id: "query",
      rows: 1,
      "data-focus": !q,
      spellcheck: "false",
      dir: "auto",
      "aria-label": "Phrase",
      placeholder: subject.has_text ? "A phrase, exactly as written" : "Token ids, such as 464 3797",
      onkeydown: (event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && onsubmit(event),
    },
    q,
  );
  field.selectionStart = q.length;
  const asIds = html("input", { type: "checkbox", checked: Boolean(ids), disabled: !subject.has_text });
  function onsubmit(event) {
    event.preventDefault();
    go(address("search", null, { q: field.value, ids: Number(asIds.checked) }));
  }
  return html(
    "form.bar",
    { role: "search", onsubmit },
    field,
    html("label", null, asIds, "Token ids"),
    html("button.primary", null, "Search"),
  );
}

function origin(hit) {
  if (hit.document < 0) return html("span.source.injected", null, "Injected");
  const member = subject.corpora.length > 1 && `${subject.corpora[hit.corpus].name} · `;
  return [sourceLink(hit), html("span.quiet", null, member, `document ${number(hit.document)}`)];
}

function hitCard(hit) {
  const link = (seen) =>
    html("a.badge", { href: seenAt(seen), title: `Row ${number(seen.row)}` }, `step ${number(seen.step)}`);
  const others = hit.seen - hit.sightings.length;
  return html(
    "article.hit",
    { tabindex: -1 },
    html(
      "div.row-head",
      null,
      origin(hit),
      html("span.spacer"),
      hit.sightings.map(link),
      others > 0 && html("span.quiet", null, `and ${number(others)} more`),
      subject.run && !hit.seen && html("span.quiet", null, "in no step"),
    ),
    html("p.context", null, visible(hit.before), html("mark", null, visible(hit.text)), visible(hit.after)),
  );
}

async function nextTokens(query, signal) {
  const { tokens, total, distinct } = await get("next", query, signal);
  if (!total) return html("p.quiet", null, "Nothing follows it.");
  const rows = tokens.map(({ id, text, count: times }) => {
    const longer = query.ids ? `${query.q} ${id}` : text.isWellFormed() && query.q + text;
    const link = html(
      "a",
      { href: longer && address("search", null, { ...query, q: longer }), title: `id ${id}` },
      text === null ? id : quoted(text),
    );
    return [link, share(times / total, 0, tokens[0].count / total), number(times)];
  });
  return [
    table(["Token", "Share", "#Count"], rows),
    distinct > rows.length && html("p.quiet", null, `and ${count(distinct - rows.length, "other")}`),
  ];
}

function results(query, first, signal) {
  const load = async (from) => (await get("hits", { ...query, from }, signal)).hits.map(hitCard);
  const downloads = [button("JSON Lines", url("hits.jsonl", query)), button("CSV", url("hits.csv", query))];
  const bar = html("div.bar", null, html("h1", null, count(first.total, "hit")), html("span.spacer"));
  if (!first.total) return [bar, html("p.quiet", null, "Case and spaces must match.")];
  bar.append(html("span.quiet", null, "Download"), html("div.group", null, downloads));
  const hits = html("div.card", null, endless(first.hits.map(hitCard), 0, first.total, load));
  const next = html("aside", null, card("What comes next", later(nextTokens(query, signal), { id: "next" })));
  return [bar, html("div.columns", null, hits, next)];
}

export async function searchView(place, signal) {
  const query = { q: place.q ?? "", ids: Number(place.ids === "1" || !subject.has_text) };
  const found = query.q && (await get("hits", query, signal).then((first) => results(query, first, signal), failure));
  return { title: query.q ? `Search: ${query.q}` : "Search", content: [form(query), found], keys: walk(".hit") };
}
