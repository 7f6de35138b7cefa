// The loss plot under the pointer and the keyboard: point, zoom, and open a step.

import { go } from "../address.js";
import { html, svg } from "../dom.js";
import { measured, number } from "../format.js";
import { onKeys } from "../keys.js";
import { clamp, range } from "../numbers.js";
import { facts } from "./controls.js";
import { drawCurve, scalesOf } from "./plot-drawing.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const REACH = 8; // pixels within which the pointer finds a point, and from which a press is a drag
const NARROWEST = 4; // steps

/** `step` is marked, if given. Only a plot with `onZoom` takes the wheel, which elsewhere scrolls the page. */
export function plot(curve, { step, addressOf, onZoom }) {
  const { steps, losses } = curve;
  const whole = [steps[0] - (steps.length < 2), steps.at(-1) + (steps.length < 2)];
  const cursor = svg("circle", { class: "cursor", r: 0 });
  const selection = svg("rect", { class: "selection", height: "100%" });
  const drawing = svg("svg", { "aria-hidden": "true" });
  let [scales, pointed, pressed] = [null, -1, null];

  function draw() {
    if (!holder.clientWidth) return;
    scales = scalesOf(curve, curve.range ?? whole, holder.clientWidth, holder.clientHeight);
    drawing.replaceChildren(svg("g", null, drawCurve(curve, scales, step)), selection, cursor);
  }

  function zoomTo(from, to) {
    const width = clamp(to - from, NARROWEST, Infinity);
    from = clamp(from, whole[0], whole[1] - width);
    curve.range = width < whole[1] - whole[0] ? [from, from + width] : null;
    draw();
    point(-1);
    onZoom?.();
  }

  function zoomBy(factor, centre = steps[pointed] ?? (scales.from + scales.to) / 2) {
    const kept = pointed;
    zoomTo(centre - (centre - scales.from) * factor, centre + (scales.to - centre) * factor);
    point(kept);
  }

  function point(index) {
    pointed = index;
    cursor.setAttribute("r", index < 0 ? 0 : 7);
    if (index < 0) return hideTooltip();
    const [x, y, box] = [scales.x(steps[index]), scales.y(losses[index]), holder.getBoundingClientRect()];
    cursor.setAttribute("cx", x);
    cursor.setAttribute("cy", y);
    const shown = facts([
      ["step", number(steps[index])],
      ["loss", measured(losses[index])],
    ]);
    showTooltip(new DOMRect(box.left + x + 12, box.top + y), shown);
  }

  function local(event) {
    const box = holder.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  /** A spike's mark if one is under the pointer, and otherwise the closest point of those near its column. */
  function nearest([x, y]) {
    const distance = (at) => Math.hypot(scales.x(steps[at]) - x, scales.y(losses[at]) - y);
    const closest = (among) => among.reduce((best, at) => (best < 0 || distance(at) < distance(best) ? at : best), -1);
    const [low, high] = [curve.indexOf(scales.stepAt(x - REACH)) - 1, curve.indexOf(scales.stepAt(x + REACH))];
    const peaks = curve.spikes.map(({ peak }) => peak).filter((at) => at >= low && at <= high && distance(at) < REACH);
    const across = (at) => Math.abs(scales.x(steps[at]) - x);
    const onView = range(Math.max(low, scales.first), Math.min(high + 1, scales.stop));
    const reach = Math.max(
      REACH,
      onView.reduce((least, at) => Math.min(least, across(at)), Infinity),
    );
    return closest(peaks.length ? peaks : onView.filter((at) => across(at) <= reach));
  }

  function move(by) {
    const index = clamp(pointed < 0 ? scales.first : pointed + by, 0, steps.length - 1);
    const beyond = steps[index] - clamp(steps[index], scales.from, scales.to);
    if (beyond) zoomTo(scales.from + beyond, scales.to + beyond);
    point(index);
  }

  const open = () => pointed >= 0 && go(addressOf(steps[pointed]));
  const dragged = (event) => pressed !== null && Math.abs(local(event)[0] - pressed) > REACH;
  const stride = (event) => (event.shiftKey ? Math.ceil((scales.stop - scales.first) / 20) : 1);
  const holder = html(
    "div.plot",
    {
      tabindex: 0,
      role: "application",
      "aria-label": "Loss by step. Arrows move, plus and minus zoom, and Enter opens the step.",
      onpointerdown(event) {
        if (event.button) return;
        pressed = local(event)[0];
        holder.setPointerCapture(event.pointerId);
      },
      onpointermove(event) {
        const [x] = local(event);
        selection.setAttribute("x", Math.min(x, pressed));
        selection.setAttribute("width", dragged(event) ? Math.abs(x - pressed) : 0);
        point(dragged(event) ? -1 : nearest(local(event)));
      },
      onpointerup(event) {
        if (dragged(event)) {
          zoomTo(...[pressed, local(event)[0]].sort((one, other) => one - other).map(scales.stepAt));
        } else if (pressed !== null) {
          point(nearest(local(event)));
          open();
        }
        pressed = null;
        selection.setAttribute("width", 0);
        holder.blur();
      },
      onpointerleave: () => point(-1),
      onblur: () => point(-1),
      onwheel(event) {
        if (!onZoom) return;
        event.preventDefault();
        const shift = scales.stepAt(event.deltaX) - scales.stepAt(0);
        if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) zoomTo(scales.from + shift, scales.to + shift);
        else zoomBy(Math.exp(event.deltaY / 400), scales.stepAt(local(event)[0]));
      },
      onkeydown: onKeys({
        ArrowLeft: (event) => move(-stride(event)),
        ArrowRight: (event) => move(stride(event)),
        "+": () => zoomBy(0.5),
        "=": () => zoomBy(0.5),
        "-": () => zoomBy(2),
        0: () => zoomTo(...whole),
        Enter: open,
      }),
    },
    drawing,
  );
  new ResizeObserver(draw).observe(holder);
  return { content: holder, draw, zoomBy, reset: () => zoomTo(...whole) };
}
