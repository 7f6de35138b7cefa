// A list that grows as its end comes near.

import { html } from "../dom.js";
import { failure } from "./controls.js";

/** `items` start at `first` of `total`. `load(from)` gives the next ones. */
export function endless(items, first, total, load) {
  const list = html("div.items", null, items);
  const more = html("button.more", { onclick: grow }, "Show more");
  const watcher = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && grow(), {
    rootMargin: "400px",
  });
  let busy = false;

  function watch() {
    if (first + list.childElementCount < total) watcher.observe(more);
    else more.remove();
  }

  async function grow() {
    if (busy) return;
    busy = true;
    watcher.disconnect();
    try {
      list.append(...(await load(first + list.childElementCount)));
      busy = false;
      watch();
    } catch (error) {
      more.replaceWith(failure(error));
    }
  }

  const whole = html("div", null, list, more);
  watch();
  return whole;
}
