// Corpus text, with nothing hidden in it.

import { html } from "../dom.js";

// Controls, the marks that reverse text, a byte-order mark, and the surrogates that stand for stray bytes.
const UNSEEN = /([\0-\x08\n-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\udc80-\udcff])/u;

function sign(character) {
  const code = character.charCodeAt(0);
  const hex = (value, digits) => value.toString(16).toUpperCase().padStart(digits, "0");
  if (character === "\n") return html("span.break", null, character);
  if (code >= 0xdc80 && code <= 0xdcff) return html("span.sign", null, `\\x${hex(code - 0xdc00, 2)}`);
  return html("span.sign", null, character === "\r" ? "\\r" : `U+${hex(code, 4)}`);
}

/** Strings and elements that show `text`. */
export function visible(text) {
  return UNSEEN.test(text) ? text.split(UNSEEN).map((part, index) => (index % 2 ? sign(part) : part)) : [text];
}

/** One token's text alone, where its spaces must show too. */
export const quoted = (text) => html("bdi.quoted", null, visible(text.replaceAll(" ", "␣").replaceAll("\t", "⇥")));
