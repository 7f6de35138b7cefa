// The one tooltip.

import { clamp } from "../numbers.js";

const tooltip = document.getElementById("tooltip");
const GAP = 10;

/** Below `anchor`, which is a rectangle in the window, or else above it. */
export function showTooltip(anchor, ...content) {
  tooltip.replaceChildren(...content.filter(Boolean));
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const fits = anchor.bottom + height + 2 * GAP < innerHeight;
  tooltip.style.left = `${clamp(anchor.left, GAP, innerWidth - width - 2 * GAP)}px`;
  tooltip.style.top = `${fits ? anchor.bottom + GAP : anchor.top - height - GAP}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}
