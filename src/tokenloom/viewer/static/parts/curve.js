// The losses, fetched once.

import { get, request } from "../api.js";

let loading = null;

async function load() {
  const [described, points] = await Promise.all([get("curve"), request("points").then((got) => got.arrayBuffer())]);
  const numbers = new Float64Array(points);
  const [steps, losses] = [numbers.subarray(0, numbers.length / 2), numbers.subarray(numbers.length / 2)];

  /** The index of the first point at or after `step`. */
  function indexOf(step) {
    let [low, high] = [0, steps.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (steps[middle] < step) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  const rise = ({ peak, level }) => (Number.isFinite(losses[peak]) ? losses[peak] - level : Number.MAX_VALUE);
  const highest = described.spikes.toSorted((one, other) => rise(other) - rise(one));
  // `range` and `logarithmic` are how the plot was last left, in whichever view.
  return { ...described, steps, losses, indexOf, highest, range: null, logarithmic: false };
}

export const loadCurve = () => (loading ??= load());

/** The steps of the spikes on either side of `step`. */
export function spikesAround({ spikes, steps }, step) {
  const peaks = spikes.map(({ peak }) => steps[peak]);
  return [peaks.findLast((peak) => peak < step), peaks.find((peak) => peak > step)];
}
