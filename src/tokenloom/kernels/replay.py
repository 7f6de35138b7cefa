"""The sequential steps of Megatron's and GPT-NeoX's sample orders."""

from tokenloom.kernels.language import Array, compiled


@compiled
def blend_greedily(weights: Array, limits: Array, counts: Array, members: Array, places: Array) -> int:
    """Give each sample to the member furthest behind its share, of those that are under their limit."""
    for sample in range(len(members)):
        chosen, furthest = 0, -1e300
        for member in range(len(weights)):
            behind = weights[member] * max(sample, 1) - counts[member]
            if behind > furthest and counts[member] < limits[member]:
                chosen, furthest = member, behind
        members[sample], places[sample] = chosen, counts[chosen]
        counts[chosen] += 1
    return 0


@compiled
def open_samples(lengths: Array, width: int, fill: int, opens: Array) -> int:
    """Mark the documents that open a sample under `pack_until_overflow`. Returns how full the last one is."""
    for at in range(len(lengths)):
        opens[at] = fill == 0 or fill + lengths[at] > width
        fill = lengths[at] + (0 if opens[at] else fill)
    return fill
