"""Places the boxes of a graph on the page, so that linked ones are close and none is covered. Lengths are in inches."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import shortest_path

from mdpspec.tensors.graph import Floats, Offsets

GAP = 0.5  # The visible length of a link.
CLEARANCE = 0.1  # The room that is kept free around each box.
TRIES, MAJORIZATION_STEPS, SEPARATION_STEPS = 24, 120, 150
TINY = 1e-9


def layout(sizes: Floats, links: Offsets) -> Floats:
    """Return the centre of each box. `sizes` has its width and height, and `links` has pairs of boxes.

    Stress majorization makes distances on the page match those in the graph. It is run from several seeded starts,
    and the result with the fewest crossings is kept. Boxes are then pushed off each other and off the links.
    """
    if len(sizes) == 1:
        return np.zeros((1, 2))
    distances, random = _distances(sizes, links), np.random.default_rng(0)
    starts = [
        _classical_scaling(distances) + random.normal(0, spread, sizes.shape) for spread in np.geomspace(0.05, 8, TRIES)
    ]
    tries = [_majorized(start, distances) for start in starts]
    best = min(tries, key=lambda centres: (_crossings(centres, links), _stress(centres, distances)))
    return _separated(_in_landscape(best), sizes, links)


def _distances(sizes: Floats, links: Offsets) -> Floats:
    radii, lengths = sizes.mean(axis=1) / 2, np.zeros((len(sizes), len(sizes)))
    lengths[links[:, 0], links[:, 1]] = radii[links].sum(axis=1) + GAP
    distances = shortest_path(lengths, directed=False)
    is_linked = np.isfinite(distances)
    return np.where(is_linked, distances, max(0.7 * distances[is_linked].max(), sizes.max() + GAP))


def _classical_scaling(distances: Floats) -> Floats:
    centring = np.eye(len(distances)) - 1 / len(distances)
    weights, directions = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    return directions[:, -2:] * np.sqrt(np.abs(weights[-2:]))


def _spacing(centres: Floats) -> Floats:
    points = centres[:, 0] + 1j * centres[:, 1]
    return np.abs(points[:, None] - points)


def _weights(distances: Floats) -> Floats:
    return np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)


def _stress(centres: Floats, distances: Floats) -> float:
    return float((_weights(distances) * (_spacing(centres) - distances) ** 2).sum())


def _majorized(centres: Floats, distances: Floats) -> Floats:
    weights = _weights(distances)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True, rtol=TINY)
    for _ in range(MAJORIZATION_STEPS):
        pulls = weights * distances / np.maximum(_spacing(centres), TINY)
        centres = inverse @ (pulls.sum(axis=1)[:, None] * centres - pulls @ centres)
    return centres


def _crossings(centres: Floats, links: Offsets) -> int:
    tails, heads = centres[links[:, 0]], centres[links[:, 1]]
    normals = (heads - tails)[:, ::-1] * (1, -1)
    sides = [normals @ ends.T - (normals * tails).sum(axis=1)[:, None] for ends in (tails, heads)]
    straddles = sides[0] * sides[1] < -TINY
    return int((straddles & straddles.T).sum()) // 2


def _in_landscape(centres: Floats) -> Floats:
    """Turn the layout so that its longest direction runs across, with the first box towards the top left."""
    centres = centres - centres.mean(axis=0)
    turned = centres @ np.linalg.svd(centres, full_matrices=False)[2].T
    return turned * np.where(turned[0] * (1, -1) > 0, -1, 1)


def _separated(centres: Floats, sizes: Floats, links: Offsets) -> Floats:
    halves = sizes / 2 + CLEARANCE
    for step in range(SEPARATION_STEPS):
        pushes = _pushes_apart(centres, halves, links)
        if step < 0.8 * SEPARATION_STEPS:  # A covered box is worse than a crossed one, so boxes have the last word.
            pushes += _pushes_off_links(centres, halves, links)
        if np.abs(pushes).max() < 1e-3:
            break
        centres = centres + np.clip(pushes, -CLEARANCE, CLEARANCE)
    return centres


def _pushes_apart(centres: Floats, halves: Floats, links: Offsets) -> Floats:
    """Move boxes that overlap along the line between them. Linked boxes also leave room for their arrow."""
    offsets, reaches = centres[:, None] - centres, halves[:, None] + halves
    reaches[links[:, 0], links[:, 1]] += CLEARANCE
    reaches = np.maximum(reaches, reaches.transpose(1, 0, 2))
    depths = np.maximum((reaches - np.abs(offsets)).min(axis=2), 0)
    return (0.4 * (depths / np.maximum(_spacing(centres), TINY))[:, :, None] * offsets).sum(axis=1)


def _pushes_off_links(centres: Floats, halves: Floats, links: Offsets) -> Floats:
    """Move each box away from the links that cross it, and those links away from the box."""
    tails, ways = centres[links[:, 0]], centres[links[:, 1]] - centres[links[:, 0]]
    along = ((centres[:, None] - tails) * ways).sum(axis=2) / np.maximum((ways**2).sum(axis=1), TINY)
    offsets = centres[:, None] - tails - along[:, :, None] * ways
    gaps = np.maximum(np.linalg.norm(offsets, axis=2), TINY)
    directions = offsets / gaps[:, :, None]
    depths = np.maximum((np.abs(directions) * halves[:, None]).sum(axis=2) - gaps, 0) * (along > 0.05) * (along < 0.95)
    forces = 0.25 * depths[:, :, None] * directions
    pushes = forces.sum(axis=1)
    for end, share in enumerate([1 - along, along]):
        np.subtract.at(pushes, links[:, end], (share[:, :, None] * forces).sum(axis=0))
    return pushes
