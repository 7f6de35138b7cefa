// The loss curve and its spikes.

import { address, rewrite } from "../address.js";
import { html } from "../dom.js";
import { count, measured, number } from "../format.js";
import { card, notes, table } from "../parts/controls.js";
import { loadCurve } from "../parts/curve.js";
import { plot } from "../parts/plot.js";

const LISTED = 50;
const addressOf = (step) => address("step", step);

function spikeTable({ highest, steps, losses }) {
  if (!highest.length) return html("p.quiet", null, "No loss jumps out of the noise around it.");
  const link = (index) => html("a", { href: addressOf(steps[index]) }, number(steps[index]));
  const rows = highest
    .slice(0, LISTED)
    .map(({ first, peak, level }) => [
      link(peak),
      link(first),
      measured(losses[peak]),
      level === null ? "" : measured(level),
      Number.isFinite(losses[peak]) ? `+${measured(losses[peak] - level)}` : "",
      html("a", { href: address("step", steps[peak], { order: "unusual" }) }, "Unusual rows first"),
    ]);
  return table(["#Peak at step", "#Began at", "#Loss", "#Before", "#Rise", ""], rows);
}

export async function lossView(place) {
  const curve = await loadCurve();
  const [from, to] = [Number(place.from), Number(place.to)];
  curve.range = from < to && Number.isFinite(to - from) ? [from, to] : null;
  curve.logarithmic = Boolean(place.log);

  function remember() {
    const [from, to] = curve.range ? [Math.floor(curve.range[0]), Math.ceil(curve.range[1])] : [];
    rewrite(address("loss", null, { from, to, log: Number(curve.logarithmic) }));
  }

  function rescale(event) {
    curve.logarithmic = event.target.checked;
    drawn.draw();
    remember();
  }

  const drawn = plot(curve, { addressOf, onZoom: remember });
  const zoomer = (label, name, onclick) => html("button", { onclick, "aria-label": name }, label);
  const bar = html(
    "div.bar",
    null,
    html("h1", null, "Loss", html("span.quiet", null, `${count(curve.steps.length, "value")} of “${curve.name}”`)),
    html("span.spacer"),
    html("span.quiet", null, "Click to open a step. Drag or scroll to zoom."),
    html(
      "label",
      null,
      html("input", { type: "checkbox", checked: curve.logarithmic, onchange: rescale }),
      "Log scale",
    ),
    html(
      "div.group",
      null,
      zoomer("−", "Zoom out", () => drawn.zoomBy(2)),
      zoomer("+", "Zoom in", () => drawn.zoomBy(0.5)),
      zoomer("All", "Show all steps", drawn.reset),
    ),
  );
  const heading = count(curve.spikes.length, "spike") + (curve.spikes.length > LISTED ? `: the ${LISTED} highest` : "");
  const content = [bar, notes(curve.notes), html("div.card", null, drawn.content), card(heading, spikeTable(curve))];
  return { title: "Loss", content };
}
