// Coloured tokens. Those that share a character are one element, so that the character is whole.

import { html } from "../dom.js";
import { onKeys } from "../keys.js";
import { clamp, range } from "../numbers.js";
import { facts } from "./controls.js";
import { quoted, visible } from "./text.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

// The browser lays out only the blocks that are on the screen.
const BLOCK = 5000;

/**
 * `tokens` is what the server's `describe_tokens` gives. `explain(index)` gives a token's facts for the tooltip.
 * Past the first `inputs`, a token is only a target.
 */
export function tokenText(tokens, { explain, isMarked, inputs = Infinity }) {
  const { ids, learned, texts, starts } = tokens;
  const special = new Set(tokens.special);
  const membersOf = (group) => range(starts[group], starts[group + 1]);
  const elements = (texts ?? ids).map((text, group) => {
    const members = membersOf(group);
    const element = document.createElement("span");
    element.className = "token";
    if (!members.some((index) => learned[index])) element.classList.add("idle");
    if (members.some(isMarked)) element.classList.add("marked");
    if (special.has(members[0])) element.classList.add("special");
    if (members[0] >= inputs) element.classList.add("beyond");
    element.append(...(texts ? visible(special.has(members[0]) ? text.trim() : text) : [String(text)]));
    return element;
  });

  let current = -1;
  function point(group) {
    elements[current]?.classList.remove("current");
    current = group;
    if (group < 0) return hideTooltip();
    elements[group].classList.add("current");
    const each = membersOf(group).map((index) => [["id", ids[index]], ...explain(index)]);
    const pairs = each[0].map(([name], at) => [name, [...new Set(each.map((own) => own[at][1]))].join(", ") || null]);
    const heading = texts && html("p", null, quoted(texts[group]), each.length > 1 && ` in ${each.length} tokens`);
    showTooltip([...elements[group].getClientRects()].at(-1), heading, facts(pairs));
  }

  function moveTo(group) {
    group = clamp(group, 0, elements.length - 1);
    elements[group].scrollIntoView({ block: "nearest" });
    point(group);
  }

  const blocks = [];
  for (let at = 0; at < elements.length; at += BLOCK) {
    blocks.push(html(elements.length > BLOCK ? "div.block" : "div", null, elements.slice(at, at + BLOCK)));
  }
  const keys = {
    ArrowLeft: () => moveTo(current - 1),
    ArrowRight: () => moveTo(current + 1),
    Home: () => moveTo(0),
    End: () => moveTo(Infinity),
  };
  const text = html(
    texts ? "div.tokens" : "div.tokens.ids",
    {
      tabindex: elements.length ? 0 : null,
      onpointerover: (event) => point(elements.indexOf(event.target.closest(".token"))),
      onpointerleave: () => point(-1),
      onblur: () => point(-1),
      onfocus: () => text.matches(":focus-visible") && point(0),
      // After a click, the arrows still move between steps.
      onpointerup: () => text.blur(),
      onkeydown: onKeys(keys),
    },
    blocks,
  );
  return text;
}

/** Whether a token is among those that the address marks: `length` tokens from `start`. */
export function marking(start = 0, length = 0) {
  return (index) => index >= Number(start) && index < Number(start) + Number(length);
}
