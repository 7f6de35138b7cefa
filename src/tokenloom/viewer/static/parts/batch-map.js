// The whole batch at a glance: a line for each row, coloured by document.

import { go } from "../address.js";
import { html, svg } from "../dom.js";
import { number } from "../format.js";
import { clamp } from "../numbers.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const FULL_HEIGHT = 420;

function classOf(cell) {
  if (cell === ".") return "pad";
  return `tint-${cell.toLowerCase().charCodeAt(0) - "a".charCodeAt(0)}${cell === cell.toLowerCase() ? " idle" : ""}`;
}

/** `map` is what the server's `describe_map` gives. `addressOf(rank)` is where a click on a line leads. */
export function batchMap({ rows, cells }, first, addressOf) {
  const pitch = clamp(Math.floor(FULL_HEIGHT / rows.length), 3, 16);
  const thickness = pitch - (pitch > 8 ? 3 : 1);
  const outlines = {};
  cells.forEach((line, rank) => {
    for (const { 0: run, index } of line.matchAll(/(.)\1*/g)) {
      (outlines[run[0]] ??= []).push(`M${index} ${rank * pitch}h${run.length}v${thickness}h-${run.length}z`);
    }
  });

  const top = () => drawing.getBoundingClientRect().top;
  const rankAt = (event) => clamp(Math.floor((event.clientY - top()) / pitch), 0, rows.length - 1);
  const drawing = svg(
    "svg",
    {
      viewBox: `0 0 ${cells[0].length} ${rows.length * pitch}`,
      height: rows.length * pitch,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "A map of the batch's documents, loss and padding",
      onclick: (event) => go(addressOf(rankAt(event))),
      onpointerleave: hideTooltip,
      onpointermove: (event) =>
        showTooltip(new DOMRect(event.clientX + 12, event.clientY), `Row ${number(rows[rankAt(event)])}`),
    },
    Object.entries(outlines).map(([cell, parts]) => svg("path", { class: classOf(cell), d: parts.join("") })),
  );
  const pointer = html("div.pointer", { style: { top: `${first * pitch + thickness / 2}px` } });
  const map = html("div.map", null, html("div", null, drawing, pointer));
  requestAnimationFrame(() => (map.scrollTop = first * pitch - map.clientHeight / 2));
  return map;
}
