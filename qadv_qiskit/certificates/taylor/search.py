"""Branch and bound: cover each row's threat with boxes, on each of which the margin is positive."""

import numpy as np

from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.certificates.taylor.boxes import Bounds, Boxes, Minorants
from qadv_qiskit.certificates.taylor.margins import Expansion
from qadv_qiskit.certificates.taylor.reach import Reach
from qadv_qiskit.certificates.taylor.separable import bound_on_box
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.numerics.parallel import each
from qadv_qiskit.numerics.rows import Array, chunks
from qadv_qiskit.progress import tracked

# The default effort is the number of boxes that this many multiply-adds buy: some ten seconds.
WORK_A_ROW = 4e11
_BOXES_A_ROUND, _BOXES_A_ROW = 1024, 128
_WORK_A_ROUND = 1e11
_RAW_VALUES_A_CHUNK = 1 << 17
# A box is bounded again whole, and not halved, if trimming has cut its losses to this share.
_WELL_TRIMMED = 0.6


class Search:
    """One run over all the rows of a problem.

    Rows are taken in order, and only as many at a time as fill a round, which bounds the memory.
    Within a row, the boxes with the lowest bounds go first, since examples lie there.

    Args:
        low, high: A box of preprocessed features that holds each row's threat.

    Attributes:
        effort: The most boxes for one row. The first box of each contest is always bounded.
        spent: The boxes that each row has had.
    """

    def __init__(self, problem: Problem, expansion: Expansion, low: Array, high: Array) -> None:
        self._problem, self._expansion = problem, expansion
        self._reach = Reach(problem, expansion.free)
        per_box = expansion.work + self._reach.work
        self.effort = int(WORK_A_ROW // per_box) if problem.effort is None else problem.effort
        self._round = int(
            np.clip(_WORK_A_ROUND // per_box, 2, min(_BOXES_A_ROUND, expansion.batch))
        )
        rows, contests = expansion.margins.pairs(problem.targets)
        corners = np.ix_(rows, expansion.free)
        bound, work = np.full(len(rows), -np.inf), np.zeros(len(rows))
        cuts = self._reach.no_cuts(len(rows))
        self._open = Boxes(rows, contests, low[corners], high[corners], bound, work, cuts)
        self._finest = (1e-13 * (high - low) + 1e-15 * np.abs(low))[:, expansion.free]
        count = len(problem.rows)
        self.spent = np.zeros(count, int)
        self._unprovable, self._broken = np.zeros((2, count), bool)
        self._examples = problem.rows.copy()

    def run(self) -> Findings:
        """Search until every row is proved, broken or given up."""
        count = unfinished = len(self.spent)
        for left in tracked(range(count)[::-1], "Proving", self._problem.progress):
            while unfinished > left:
                self._step()
                unfinished = len(np.unique(self._open.row))
        return Findings(~(self._unprovable | self._broken), self._broken, self._examples)

    def _take(self) -> Boxes:
        """Remove the next round's boxes from the open ones."""
        order = np.lexsort((self._open.bound, self._open.row))
        rows = self._open.row[order]
        ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
        chosen = order[ranks < _BOXES_A_ROW][: self._round]
        boxes = self._open[chosen[np.argsort(self._open.contest[chosen], kind="stable")]]
        self._open = self._open[np.setdiff1d(order, chosen, assume_unique=True)]
        self.spent += np.bincount(boxes.row, minlength=len(self.spent))
        return boxes

    def _step(self) -> None:
        boxes = self._take()
        minorants = self._expansion.minorants(self._reach.origins[boxes.row], boxes)

        def work(part: slice) -> Bounds:
            bounds = bound_on_box(minorants[part])
            self._reach.tighten(boxes[part], minorants[part], bounds)
            return bounds

        size = min(self._round // 2, _RAW_VALUES_A_CHUNK // max(self._problem.rows.shape[1], 256))
        bounds = Bounds.join(each(work, chunks(len(boxes), size)))
        unclosed = ~(bounds.bound > 0)
        boxes, minorants, bounds = boxes[unclosed], minorants[unclosed], bounds[unclosed]
        lost = self._look_for_examples(boxes, minorants, bounds)
        remaining = Boxes.join(
            [self._open, _branch(boxes, minorants, bounds, self._finest[boxes.row])]
        )
        self._open = remaining[~self._ended(remaining, lost)]

    def _look_for_examples(self, boxes: Boxes, minorants: Minorants, bounds: Bounds) -> Boxes:
        """Run the model where the margin may be negative. Returns the boxes that cannot close."""
        estimates = minorants.estimate(bounds.point)
        likely = ~(estimates > (estimates - bounds.bound) / 4)
        likely |= estimates < 4 * minorants.rounding
        if not likely.any():
            return boxes[likely]
        chosen, points = self._reach.candidates(boxes[likely], minorants[likely], bounds[likely])
        boxes = boxes[likely][chosen]
        model, margins = self._problem.model, self._expansion.margins
        lost = model.undefined(points)
        if not len(defined := np.flatnonzero(~lost)):
            return boxes
        rows, contests = boxes.row[defined], boxes.contest[defined]
        outputs = simulator_for(model).outputs(model.batch(points[defined]).values)
        values = np.vecdot(outputs, margins.weights[contests])
        lost[defined] = values <= 2 * margins.rounding[contests]
        worst_last = np.argsort(-values, kind="stable")
        wrong = worst_last[(model.winners(outputs) != self._problem.targets[rows])[worst_last]]
        self._broken[rows[wrong]] = True
        self._examples[rows[wrong]] = points[defined[wrong]]
        return boxes[lost]

    def _ended(self, boxes: Boxes, lost: Boxes) -> Array:
        """Which boxes are not worth bounding. Their rows can no longer be proved."""
        contests = len(self._expansion.margins.own)
        ended = np.isin(boxes.row * contests + boxes.contest, lost.row * contests + lost.contest)
        needed = np.bincount(boxes.row, np.fmin(boxes.work, 1e100), len(self.spent))
        hopeless = (needed > 0) & (self.spent + needed > self.effort)
        ended |= (hopeless | self._broken)[boxes.row]
        self._unprovable[boxes.row[ended]] = True
        return ended


def _branch(boxes: Boxes, minorants: Minorants, bounds: Bounds, finest: Array) -> Boxes:
    """Trim each box to the part that is still in doubt, and halve it where it loses most.

    A box that is down to the `finest` widths there, as beside a jump, can never be closed.
    """
    cross = np.abs(minorants.square) * (1 - np.eye(minorants.square.shape[1]))
    remainders = minorants.smooth + minorants.rough
    before = remainders + cross.sum(axis=2) / 4
    losses = before * ((bounds.high - bounds.low) / 2) ** 2
    boxes.low, boxes.high = boxes.within(bounds.low, bounds.high)
    boxes.bound = bounds.bound

    boxes.work = _work_left(minorants, bounds)

    worst = losses.argmax(axis=1)
    too_fine = boxes.high - boxes.low < finest
    boxes.work[too_fine[np.arange(len(boxes)), worst]] = np.inf

    whole = losses.sum(axis=1) < _WELL_TRIMMED * before.sum(axis=1)
    halves = boxes[~whole].halves(worst[~whole])
    halves.work = np.maximum(halves.work, 1)
    return Boxes.join([boxes[whole], halves])


def _work_left(minorants: Minorants, bounds: Bounds) -> Array:
    """A hopeful guess at how many boxes will close each one.

    The remainder must fall to about the least margin, or to where trimming takes over. At best, it
    falls by a factor of 16 each time that all the features which share in it are halved.
    """
    remainder = minorants.smooth.sum(axis=1) + 1e-100
    shares = (minorants.smooth + 1e-100) / remainder[:, None]
    features = 1 / np.vecdot(shares, shares)
    room = np.abs(minorants.estimate(bounds.point)) + 2 * np.abs(minorants.gradient).max(axis=1)
    excess = remainder / np.clip(room, remainder / 16, remainder)
    return excess ** np.minimum(features / 4, 100)
