// What the corpora hold, what the run makes of them, and what was left out.

import { address } from "../address.js";
import { get, subject, url } from "../api.js";
import { html } from "../dom.js";
import { count, fileName, number, percent, place, short } from "../format.js";
import { histogram, share } from "../parts/bars.js";
import { card, facts, notes, sourceLink, table } from "../parts/controls.js";

const sum = (things, name) => things.reduce((total, thing) => total + (thing?.[name] ?? 0), 0);
const large = (value) => (value < 1e7 ? number(value) : short(value));
const tile = (figure, name, detail) =>
  html("div.card.tile", null, html("span", null, name), html("strong", null, figure), html("span", null, detail));

function tiles(corpora, run) {
  const [documents, tokens] = [sum(corpora, "documents"), sum(corpora, "tokens")];
  const learned = corpora.reduce((total, corpus) => total + (corpus.learned ?? corpus.tokens), 0);
  const dropped = sum(corpora, "empty") + sum(corpora, "skipped");
  const tooLong = sum(run?.corpora.map((member) => member.too_long) ?? [], "dropped");
  const known = corpora.some((corpus) => "records" in corpus);
  const reasons = tooLong ? `${number(tooLong)} of them too long` : `of ${count(documents + dropped, "record")}`;
  return html(
    "div.tiles",
    null,
    tile(large(documents), "Documents", `${number(tokens / (documents || 1))} tokens on average`),
    tile(large(tokens), "Tokens", learned < tokens ? `${percent(learned / tokens)} carry loss` : corpora[0].dtype),
    run && tile(number(run.steps), "Steps", `${count(run.batch_size, "row")} × ${count(run.seq_len, "token")}`),
    run && tile(percent(run.fill), "Rows filled", run.fill_is_sampled ? "in a sample of them" : "the rest is padding"),
    known && tile(number(dropped + tooLong), "Dropped", reasons),
  );
}

function runCard(run) {
  const rows = run.corpora.map((member, at) => [
    html("a", { href: address("document", 0, { corpus: at }), title: member.path }, subject.corpora[at].name),
    share(member.samples / run.samples, at),
    number(member.samples),
    member.epochs === null ? "" : member.epochs.toLocaleString("en", { maximumFractionDigits: 3 }),
    "fill" in member ? percent(member.fill) : "",
    number(member.documents),
    number(member.tokens),
  ]);
  const part = run.split && `the ${run.part} part of ${run.split}`;
  const settings = [`${run.layout} layout`, `${run.order} order`, `seed ${run.seed}`, part].filter(Boolean).join(" · ");
  const ending = run.empty_rows ? [`The last step ends with ${count(run.empty_rows, "empty row")}.`] : [];
  return card(
    ["Run", html("span.quiet", null, settings)],
    table(["Corpus", "Share of the rows", "#Rows", "#Epochs", "#Filled", "#Documents", "#Tokens"], rows),
    notes([...run.notes, ...ending]),
  );
}

function lengthsCard({ lengths }, at) {
  const names = { min: "shortest", p50: "median", p90: "90%", p99: "99%", max: "longest" };
  if (!lengths.histogram.length) return null;
  const figures = facts(
    Object.entries(names).map(([key, name]) => [name, number(lengths[key])]),
    "inline",
  );
  return card("Tokens in a document", histogram(lengths.histogram, at), figures);
}

function sourcesCard({ sources, tokens }, at) {
  const rows = sources.map((source) => [
    html("span", { title: source.path }, fileName(source.path, at)),
    share(source.tokens / tokens, at),
    number(source.documents),
    number(source.tokens),
  ]);
  return sources.length > 0 && card("Sources", table(["File", "Share of the tokens", "#Documents", "#Tokens"], rows));
}

function droppedCard(corpus, at) {
  const reasons = Object.entries(corpus.dropped ?? {});
  if (!reasons.length) return null;
  const examples = corpus.first_skipped.map((record) => [place(record, at), record.cause]);
  return card(
    ["Records that made no document", html("a", { href: url("dropped.jsonl", { corpus: at }) }, "Download the list")],
    facts(
      reasons.map(([reason, records]) => [reason, number(records)]),
      "inline",
    ),
    examples.length > 0 && table(["First skipped", "Cause"], examples),
  );
}

function tooLongCard(long, at) {
  if (!long?.tokens_left_out) return null;
  const rows = ["dropped", "cut"].flatMap((fate) =>
    long[`${fate}_examples`].map((example) => [
      sourceLink({ corpus: at, document: example.document, source: example }),
      fate,
      number(example.tokens),
    ]),
  );
  const summary =
    `${count(long.dropped, "example")} dropped and ${number(long.cut)} cut, which leaves out ` +
    `${count(long.tokens_left_out, "token")}. A length of ${number(long.length_for_99_percent)} keeps 99% whole, ` +
    `and ${number(long.length_for_all)} keeps all.`;
  return card("Too long for a row", html("p", null, summary), table(["First examples", "Fate", "#Tokens"], rows));
}

function corpusSection(corpus, at, member) {
  const tokenizer = corpus.tokenizer && `${corpus.tokenizer.name} · ${count(corpus.tokenizer.vocab_size, "id")}`;
  const about = [tokenizer, count(corpus.shards, "shard")].filter(Boolean).join(" · ");
  const repairs = corpus.repaired
    ? [`${count(corpus.repaired, "record")} held half a surrogate pair, now U+FFFD.`]
    : [];
  return [
    html("h1", { title: corpus.path }, subject.corpora[at].name, html("span.quiet", null, about)),
    notes([...corpus.notes.slice(0, 10), ...repairs]),
    html("div.pairs", null, lengthsCard(corpus, at), sourcesCard(corpus, at)),
    droppedCard(corpus, at),
    tooLongCard(member?.too_long, at),
  ];
}

export async function overview(_, signal) {
  const { corpora, run } = await get("overview", {}, signal);
  const sections = corpora.map((corpus, at) => corpusSection(corpus, at, run?.corpora[at]));
  return { title: "Overview", content: [tiles(corpora, run), run && runCard(run), sections] };
}
