"""A line search for the strong Wolfe conditions: Nocedal and Wright, Numerical Optimization,
algorithms 3.5 and 3.6. Its safeguards have the constants that give PyTorch's trial points."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from .._tensor import Tensor

_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_NARROWEST = 1e-9  # a bracket that moves no element by this much is given up


class Point(NamedTuple):
    """A place on the line, with the loss and its derivatives there."""

    distance: float
    loss: float
    gradient: Tensor
    slope: float


def _cubic_minimum(a: Point, b: Point, least: float, most: float) -> float:
    """Where the Hermite cubic through two points is lowest, kept within bounds. If it has no
    minimum, their middle."""
    left, right = (a, b) if a.distance <= b.distance else (b, a)
    width = right.distance - left.distance
    if width:
        bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width
        discriminant = bend * bend - left.slope * right.slope
        if 0 <= discriminant < math.inf:
            root = math.sqrt(discriminant)
            rise, run = right.slope + root - bend, right.slope - left.slope + 2 * root
            if run:
                return min(max(right.distance - width * rise / run, least), most)
            if rise:
                return least if rise > 0 else most
    return (least + most) / 2


class WolfeSearch:
    """One search from `start`. `probe` evaluates a distance, and `reach` is the most that any
    element moves per unit of it. After the first probe it makes at most `budget` more."""

    def __init__(
        self, probe: Callable[[float], Point], start: Point, reach: float, budget: int
    ) -> None:
        self.probe, self.start, self.reach, self.budget = probe, start, reach, budget

    def _is_too_high(self, point: Point) -> bool:
        promised = _SUFFICIENT_DECREASE * point.distance * self.start.slope
        return point.loss > self.start.loss + promised

    def _is_flat(self, point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * self.start.slope

    def run(self, distance: float) -> Point:
        """Goes further and further from `distance` on, until a minimum is bracketed."""
        last, point = self.start, self.probe(distance)
        for used in range(self.budget):
            if self._is_too_high(point) or (used > 1 and point.loss >= last.loss):
                return self._zoom(last, point, self.budget - used)
            if self._is_flat(point):
                return point
            if point.slope >= 0:
                return self._zoom(last, point, self.budget - used)
            least = point.distance + (point.distance - last.distance) / 100
            last, point = point, self.probe(_cubic_minimum(last, point, least, 10 * point.distance))
        return self._zoom(self.start, point, 0)

    def _zoom(self, best: Point, other: Point, budget: int) -> Point:
        """Narrows a bracket. A trial may hug one of its ends once, but not twice running."""
        if not best.loss <= other.loss:
            best, other = other, best
        hugged = False
        for _ in range(budget):
            near, far = sorted((best.distance, other.distance))
            if (far - near) * self.reach < _NARROWEST:
                break
            distance, margin = _cubic_minimum(best, other, near, far), (far - near) / 10
            inside = min(max(distance, near + margin), far - margin)
            hugged = inside != distance and not hugged and near < distance < far
            point = self.probe(distance if hugged else inside)
            if self._is_too_high(point) or point.loss >= best.loss:
                best, other = (best, point) if best.loss <= point.loss else (point, best)
            elif self._is_flat(point):
                return point
            else:
                has_passed = point.slope * (other.distance - best.distance) >= 0
                best, other = point, best if has_passed else other
        return best
