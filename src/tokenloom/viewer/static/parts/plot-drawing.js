// Draw a stretch of the loss curve.

import { svg } from "../dom.js";
import { measured, number } from "../format.js";
import { clamp, range } from "../numbers.js";

const MARGIN = { left: 44, right: 14, top: 14, bottom: 22 };
const MOST_MARKS = 150;

/** About `wanted` round numbers between two others. */
function ticks(low, high, wanted, least = 0) {
  const rough = (high - low) / wanted;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max(least, unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough));
  return range(Math.ceil(low / gap), Math.floor(high / gap) + 1).map((multiple) => multiple * gap);
}

/** Between steps and losses, and pixels. The points on view are those from `first` up to `stop`. */
export function scalesOf(curve, [from, to], width, height) {
  const [warp, unwarp] = curve.logarithmic ? [Math.log, Math.exp] : [Number, Number];
  const [first, stop] = [curve.indexOf(from), curve.indexOf(Math.floor(to) + 1)];
  let [low, high] = [Infinity, -Infinity];
  for (let index = first; index < stop; index++) {
    const value = warp(curve.losses[index]);
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) [low, high] = [0, 1];
  const room = (high - low) * 0.06 || Math.abs(high) * 0.1 || 1;
  [low, high] = [low - room, high + room];
  const box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, bottom: height - MARGIN.bottom };
  const perStep = (box.right - box.left) / (to - from);
  const wanted = Math.max(5, height / 60);
  const decades = curve.logarithmic && high - low > 2 * Math.LN10;
  return {
    ...box,
    from,
    to,
    first,
    stop,
    x: (step) => box.left + (step - from) * perStep,
    stepAt: (x) => from + (x - box.left) / perStep,
    y: (loss) =>
      Number.isFinite(loss)
        ? clamp(box.bottom - ((warp(loss) - low) / (high - low) || 0) * (box.bottom - box.top), box.top, box.bottom)
        : box.top,
    lossTicks: decades
      ? ticks(low / Math.LN10, high / Math.LN10, wanted, 1).map((power) => 10 ** power)
      : ticks(unwarp(low), unwarp(high), wanted),
  };
}

/** Each column of pixels keeps its lowest and highest point, so that no spike is lost among a million steps. */
function outline({ steps, losses }, { x, y, first, stop }) {
  const parts = [];
  const end = Math.min(stop + 1, steps.length);
  for (let index = Math.max(first - 1, 0), pen = "M"; index < end;) {
    if (!Number.isFinite(losses[index])) {
      [index, pen] = [index + 1, "M"];
      continue;
    }
    const edge = Math.floor(x(steps[index])) + 1;
    let [low, high] = [index, index];
    for (; index < end && x(steps[index]) < edge && Number.isFinite(losses[index]); index++) {
      if (losses[index] < losses[low]) low = index;
      if (losses[index] > losses[high]) high = index;
    }
    for (const at of low < high ? [low, high] : [high, low]) {
      parts.push(`${pen}${x(steps[at]).toFixed(1)} ${y(losses[at]).toFixed(1)}`);
      pen = "L";
    }
  }
  return parts.join("");
}

export function drawCurve(curve, scales, step) {
  const { x, y, left, right, top, bottom, from, to } = scales;
  const label = (attributes, text) => svg("text", attributes, text);
  const marks = curve.highest.filter(({ peak }) => peak >= scales.first && peak < scales.stop).slice(0, MOST_MARKS);
  return [
    scales.lossTicks.map((loss) => [
      svg("path", { class: "grid", d: `M${left} ${y(loss)}H${right}` }),
      label({ x: left - 8, y: y(loss) + 4, "text-anchor": "end" }, measured(loss)),
    ]),
    ticks(from, to, Math.max(2, (right - left) / 130), 1).map((at) =>
      label({ x: x(at), y: bottom + 17, "text-anchor": "middle" }, number(at)),
    ),
    step >= from && step <= to && svg("path", { class: "now", d: `M${x(step)} ${top - 8}V${bottom}` }),
    // An inner drawing clips the line to the plot.
    svg(
      "svg",
      { x: left, width: right - left, height: bottom, viewBox: `${left} 0 ${right - left} ${bottom}` },
      svg("path", { class: "line", d: outline(curve, scales) }),
    ),
    marks.map(({ peak }) => {
      const [at, loss] = [curve.steps[peak], curve.losses[peak]];
      return [
        svg("circle", { class: "spike", cx: x(at), cy: y(loss), r: 4.5, "data-step": at }),
        !Number.isFinite(loss) && label({ x: x(at) - 9, y: top + 4, "text-anchor": "end" }, String(loss)),
      ];
    }),
  ];
}
