// One row of a batch: a piece for each stretch of a document, and then its padding.

import { subject } from "../api.js";
import { html } from "../dom.js";
import { count, number, percent } from "../format.js";
import { sourceLink } from "./controls.js";
import { tokenText } from "./tokens.js";

const NO_LOSS = -100;
const MEASURES = {
  repetition: (value) => `${percent(Math.round(value * 100) / 100)} repeated`,
  rarity: (value) => `${value.toFixed(1)} bits a token`,
};

function badge([name, { value, usual, stands_out }]) {
  const comparison = stands_out && html("span", null, ` · usually ${MEASURES[name](usual).split(" ")[0]}`);
  const label = stands_out && (name === "rarity" ? "Rare tokens: " : "Repetition: ");
  return html(stands_out ? "span.badge.alarm" : "span.badge", null, label, MEASURES[name](value), comparison);
}

function origin(piece) {
  if ("patch" in piece) {
    const extent = html("span.extent", null, `patch ${number(piece.patch)}, ${count(piece.length, "token")}`);
    return html("div.origin", null, html("span.source.injected", null, "Injected"), extent);
  }
  const whole = piece.length === piece.document_length;
  const extent = `${number(piece.start)}–${number(piece.start + piece.length - 1)} of ${number(piece.document_length)}`;
  return html(
    "div.origin",
    null,
    sourceLink(piece, !whole),
    subject.corpora.length > 1 && html("span", null, subject.corpora[piece.corpus].name),
    html(
      "span.extent",
      null,
      html("span", null, `document ${number(piece.document)}`),
      html("span", { title: "Its tokens in this row" }, whole ? count(piece.length, "token") : extent),
    ),
  );
}

function pieceOf(row, piece, marked) {
  const isInput = (column) => column < subject.run.length;
  const options = {
    isMarked: (index) => marked(piece.first_column + index),
    inputs: subject.run.length - piece.first_column,
    explain(index) {
      const column = piece.first_column + index;
      const offset = column - piece.column;
      const target = row.targets[column];
      return [
        ["position", isInput(column) ? row.positions[column] : "none: only a target"],
        ["column", isInput(column) ? column : null],
        [
          "in document",
          (offset >= 0 && offset < piece.length) || !isInput(column) ? piece.start + offset : "no: the window adds it",
        ],
        ["loss", piece.tokens.learned[index] ? "yes" : "no"],
        ["next target", target === NO_LOSS ? "none" : target],
      ];
    },
  };
  const text = piece.tokens ? tokenText(piece.tokens, options) : html("div.tokens.quiet", null, "The .bin is absent.");
  return html(`div.piece.tint-${piece.tint}`, { style: { "--tokens": piece.length } }, origin(piece), text);
}

/** `marked(column)` says whether the address points at a token. */
export function rowCard(row, marked = () => false) {
  const padding = html("div.padding", null, html("span", null, `${number(row.padding)} padding, with no loss`));
  return html(
    "article.row.card",
    { tabindex: -1, "data-row": row.row },
    html(
      "div.row-head",
      null,
      html("h2", null, `Row ${number(row.row)}`),
      html("span.quiet", null, row.pieces.length ? `sample ${number(row.sample)}` : "empty: the run has ended"),
      html("span.spacer"),
      row.pieces.length > 0 && Object.entries(row.measures ?? {}).map(badge),
    ),
    row.pieces.map((piece) => pieceOf(row, piece, marked)),
    row.padding > 0 && html("div.piece", null, html("div.origin"), padding),
  );
}
