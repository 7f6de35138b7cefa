// Show the view that the address names. A view is a function from its address to { title, content, keys }.

import { address, go, here } from "./address.js";
import { subject } from "./api.js";
import { html } from "./dom.js";
import { onKeys } from "./keys.js";
import { failure } from "./parts/controls.js";
import { hideTooltip } from "./parts/tooltip.js";
import { toggleTheme } from "./settings.js";
import { documentView } from "./views/document.js";
import { lossView } from "./views/loss.js";
import { overview } from "./views/overview.js";
import { searchView } from "./views/search.js";
import { stepView } from "./views/step.js";

const views = { overview, loss: lossView, step: stepView, document: documentView, search: searchView };
const offered = { loss: subject.run, step: subject.run, search: subject.has_tokens };
const [main, dialog] = ["main", "dialog"].map((tag) => document.querySelector(tag));

// A tab leads back to where its view was left.
const tabs = Object.keys(views)
  .filter((name) => !(name in offered) || offered[name])
  .map((name) => html("a", { href: address(name), "data-view": name }, name));

let loading = null;
let viewKeys = {};

async function show() {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const place = here();
  place.view ||= subject.has_losses ? "loss" : "overview";
  main.ariaBusy = "true";
  let shown;
  try {
    if (!Object.hasOwn(views, place.view)) throw new Error(`There is no view “${place.view}”.`);
    shown = await views[place.view](place, signal);
  } catch (error) {
    shown = { title: "Not shown", content: failure(error), failed: true };
  }
  if (signal.aborted) return;

  const focused = main.contains(document.activeElement) && document.activeElement;
  hideTooltip();
  main.replaceChildren(html(`div.${Object.hasOwn(views, place.view) ? place.view : "lost"}`, null, shown.content));
  main.ariaBusy = "false";
  document.title = `${shown.title} · ${subject.name}`;
  viewKeys = shown.keys ?? {};
  for (const tab of tabs) {
    tab.ariaCurrent = tab.dataset.view === place.view ? "page" : null;
    if (tab.ariaCurrent && !shown.failed) tab.href = location.hash || tab.href;
  }
  scrollTo(0, 0);
  const successor = main.querySelector("[data-focus]") ?? (focused && (document.getElementById(focused.id) ?? main));
  if (successor) successor.focus({ preventScroll: true });
  const mark = main.querySelector(".marked");
  if (mark?.getBoundingClientRect().bottom > innerHeight) mark.scrollIntoView({ block: "center" });
}

function search() {
  const field = document.getElementById("query");
  if (field) field.select();
  else if (subject.has_tokens) go(address("search"));
}

const commonKeys = {
  ...Object.fromEntries(tabs.map((tab, index) => [index + 1, () => tab.click()])),
  "/": search,
  "?": () => dialog.showModal(),
  t: toggleTheme,
  Escape: () => (dialog.open ? dialog.close() : main.focus({ preventScroll: true })),
};

document.querySelector("nav").append(...tabs);
document.getElementById("subject").append(subject.name);
document.getElementById("theme").addEventListener("click", toggleTheme);
document.getElementById("help").addEventListener("click", commonKeys["?"]);
dialog.addEventListener("click", () => dialog.close());
document.addEventListener("keydown", (event) => onKeys({ ...commonKeys, ...viewKeys })(event));
addEventListener("hashchange", show);
show();
