// Bar charts.

import { html } from "../dom.js";
import { count, number, percent, short } from "../format.js";

/** A bar and its percentage, for a table's cell. The bar is full at `most`. */
export function share(value, tint = 0, most = 1) {
  const bar = html("span.track", null, html("span", { style: { width: `${(100 * value) / most}%` } }));
  return html(`span.share.tint-${tint % 6}`, null, bar, percent(value));
}

/** `buckets` double in width. */
export function histogram(buckets, tint) {
  const most = Math.max(...buckets.map((bucket) => bucket.documents));
  const column = ({ from, to, documents }) =>
    html(
      "div",
      { title: `${count(documents, "document")} of ${number(from)} to ${number(to)} tokens` },
      html("span", null, documents ? short(documents) : ""),
      html("i", { style: { height: `${documents && Math.max(1, (120 * documents) / most)}px` } }),
      html("span.edge", null, from < 1024 ? from : from < 2 ** 20 ? `${from / 1024}K` : `${from / 2 ** 20}M`),
    );
  return html(`div.histogram.tint-${tint % 6}`, null, buckets.map(column));
}
