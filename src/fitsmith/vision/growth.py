"""The search from scratch: a root network, then generations of its morphed children."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from fitsmith.evaluation.losses import SIGNIFICANT
from fitsmith.runtime import Outcome
from fitsmith.runtime.loop import Job, Proposer
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.convnet import ConvNet
from fitsmith.vision.leaderboard import NetworkEntry, NetworkLeaderboard, OutOfTime, ScoredNetwork
from fitsmith.vision.plan import Plan
from fitsmith.vision.proposals import Design, DesignSampler, Proposal
from fitsmith.vision.training import Run, Schedule, allowed_flips, first_trial, trial

_ROOT_SHARE, _TRIAL_SHARE, _SEARCH_SHARE = 0.04, 0.012, 0.1
"""Of the training that there is time for."""
_MOST_SEARCH_SHARE = 0.5
"""Of the time, however little the final training needs. More trials would only fit noise."""
_FEWEST_STEPS, _MOST_STEPS = 20, 400
"""Of a trial. Fewer cannot tell two designs apart, and more tell little more."""
_TRIAL_CALM = 3
"""Trials take the rates of a training this many times as long, to undo less of the parent's."""
_USUAL_SETUP = 0.25
"""Seconds that a GPU takes to get ready for a trial. The first network also waits for libraries."""
_TRIAL_SETUPS = 4
"""A trial trains for at least this many times as long."""
_CHILDREN = 3
"""In a generation. Only one is kept, so more would waste training that the parent could have."""
_MOST_TRIALS = 100
"""Choosing among more would only fit the validation images."""
_HALFWAY_MARGIN = 1.04
"""A child whose loss is this multiple of the control's halfway seldom catches up, and is pruned."""
_WHITENING_PIXELS = 400_000
"""Enough for a steady covariance of the stem's small patches."""
_ROOT_OVERRUN, _TRIAL_OVERRUN, _MOST_TRIAL_SHARE = 2.5, 3, 0.1
"""Multiples of the planned time, and a share of what is left, at which the clock takes over."""
_SCORING_OVERHEAD, _FINAL_CAUTION = 1.15, 1.5
"""A trial is also scored twice, and the final training's network will have grown."""


class NetworkGrowth:
    """Each generation trains the leader on, beside a few changed copies that get the same images.

    The best is the next one's parent, so the winner has had every generation's training.
    """

    def __init__(
        self, board: NetworkLeaderboard, plan: Plan, augment: bool, rng: np.random.Generator
    ) -> None:
        self._board, self._plan, self._augment, self._rng = board, plan, augment, rng
        self._budget = board.budget
        # The search's images may be smaller, and so quicker, than the final training's.
        self._speed_up = plan.root.operations(plan.size) / plan.root.operations(plan.sizes[0])
        steps = _TRIAL_SHARE * plan.images * self._speed_up / plan.batch
        self._trial_images = plan.batch * round(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS))
        self._n_scored = board.rows_to_score(self._trial_images)

    def root(self) -> ScoredNetwork:
        board, plan, data = self._board, self._plan, self._board.data
        some = data.train[: 1 + _WHITENING_PIXELS // math.prod(data.pixels.shape[:2])]
        network = ConvNet(plan.root, data.outputs.count, plan.sizes[0])
        network.start(data.pixels[some], self._rng)
        run = Run(network, Augmentation(plan.strength * self._augment), self._rng.spawn(1)[0])
        images = max(_ROOT_SHARE * plan.images * self._speed_up, 2 * _FEWEST_STEPS * plan.batch)
        seconds = _ROOT_OVERRUN * _ROOT_SHARE * self._budget.left
        job = run, self._schedule(images), seconds, self._n_scored, self._augment
        entry = board.enter("convnet", "first network")
        if (root := board.record(entry, board.run(first_trial, *job))) is None:
            raise ValueError(f"The first network failed: {entry.error}")
        board.consider(root)
        return root

    def generations(self, root: ScoredNetwork) -> Iterator[ScoredNetwork]:
        """Each one's winner."""
        board, plan, budget = self._board, self._plan, self._budget
        needed = plan.most_images * self._speed_up / root.result.speed
        # Time that the final training has no use for goes to the search.
        share = np.clip(
            1 - _FINAL_CAUTION * needed / budget.left, _SEARCH_SHARE, _MOST_SEARCH_SHARE
        )
        deadline = budget.elapsed + share * budget.left
        # A GPU would spend most of a very short trial getting ready for it.
        setup, speed = _USUAL_SETUP * bool(root.result.setup), root.result.speed
        worth_setup = min(_TRIAL_SETUPS * setup * speed, _SEARCH_SHARE * plan.most_images)
        self._trial_images = max(self._trial_images, round(worth_setup))
        seconds = _SCORING_OVERHEAD * self._trial_images / speed + setup
        baseline = board.data.outputs.baseline_losses(board.data.y, board.data.y).mean()
        has_learnt, seed = root.loss < baseline / 2, int(self._rng.integers(2**31))
        sampler = DesignSampler(_design(root), plan, self._augment, has_learnt, seed)
        parent, slots = root, board.loop.workers.slots
        while room := max(0, (budget.n_models or _MOST_TRIALS) - len(board.entries)):
            trials, limit = min(room, 1 + _CHILDREN), math.inf
            if not budget.n_models:
                rounds = round((deadline - budget.elapsed) / seconds)
                trials = min(room, max(1 + _CHILDREN, slots), rounds * slots)
                limit = min(_TRIAL_OVERRUN * seconds, _MOST_TRIAL_SHARE * budget.left)
                if trials < 2:
                    break
            started, before = budget.elapsed, len(board.entries)
            job = self._schedule(self._trial_images, _TRIAL_CALM), limit, self._n_scored
            parent = _Generation(board, sampler, parent, trials - 1, job, self._rng).winner()
            tried = len(board.entries) - before
            seconds = (budget.elapsed - started) / math.ceil(tried / slots)
            yield parent
            if tried == 1:  # no change was left
                break

    def settle_flips(self, root: ScoredNetwork, winner: ScoredNetwork) -> None:
        """If the root was too weak to show which flips are harmless, the winner is tested."""
        result, run = winner.result, winner.result.run
        if root.result.flips is None and winner is not root and not run.augmentation.flips:
            outcome = self._board.run(allowed_flips, run.network, result.predictions)
            run.augmentation = replace(run.augmentation, flips=outcome.value or 0)

    def _schedule(self, images: float, calm: float = 1) -> Schedule:
        plan = self._plan
        return Schedule(images, calm * plan.images / plan.batch, plan.batch, plan.sizes[:1])


class _Generation(Proposer):
    """The parent trained on, which is the control, and the children that are compared with it."""

    def __init__(
        self,
        board: NetworkLeaderboard,
        sampler: DesignSampler,
        parent: ScoredNetwork,
        children: int,
        job: tuple[Schedule, float, int],
        rng: np.random.Generator,
    ) -> None:
        self._board, self._sampler, self._job, self._rng = board, sampler, job, rng
        self._parent = self._best = parent
        self._control: ScoredNetwork | None = None
        self._children, self._has_started = children, False
        self._unjudged: list[tuple[Proposal, ScoredNetwork | None]] = []

    def winner(self) -> ScoredNetwork:
        if self._board.loop.run(self) == "timeout":
            raise OutOfTime
        return self._best

    def ask(self) -> Job | None:
        parent, run = self._parent, self._parent.result.run
        if not self._has_started:
            self._has_started = True
            return self._trial("trained on", run.branch(), None)
        if not self._children or (proposal := self._sampler.ask(_design(parent))) is None:
            return None
        self._children -= 1
        run = run.branch(cast(ConvNet, run.network).grown(proposal.design.architecture, self._rng))
        run.augmentation = proposal.design.augmentation
        return self._trial(proposal.change, run, proposal)

    def seconds_left(self) -> float:
        return self._board.seconds_left()

    def _trial(self, change: str, run: Run, proposal: Proposal | None) -> Job:
        entry = self._board.enter("convnet", change, self._parent)
        on_end = partial(self._receive, entry, proposal)
        return Job(trial, (run, *self._job), on_end, pruner=partial(self._should_prune, proposal))

    def _should_prune(self, proposal: Proposal | None, halfway_loss: float) -> bool:
        if proposal is None or self._control is None:
            return False
        handicap = self._sampler.handicap(proposal.design, _design(self._parent))
        return halfway_loss > _HALFWAY_MARGIN * self._control.result.halfway / math.exp(handicap)

    def _receive(self, entry: NetworkEntry, proposal: Proposal | None, outcome: Outcome) -> None:
        scored = self._board.record(entry, outcome)
        if scored and not outcome.pruned:
            self._board.consider(scored)
        if proposal:
            self._unjudged.append((proposal, scored))
        elif scored:
            self._control = self._best = scored
        while self._control and self._unjudged:
            self._compare(*self._unjudged.pop(0), self._control)

    def _compare(
        self, proposal: Proposal, child: ScoredNetwork | None, control: ScoredNetwork
    ) -> None:
        is_whole = child is not None and child.entry.status == "scored"
        par = control.loss if is_whole else control.result.halfway + 1e-9
        self._sampler.tell(proposal, _design(control), child.loss / par if child else math.nan)
        if child is None or not is_whole:
            return
        # Flips pay only over many epochs, so a short trial that does without them often wins by
        # luck. It must show that they do harm.
        drops_flips = proposal.design.augmentation.flips < _design(control).augmentation.flips
        if drops_flips and control.behind(child) < SIGNIFICANT:
            return
        if self._sampler.losses[proposal.design] < self._sampler.losses[_design(self._best)]:
            self._best = child


def _design(candidate: ScoredNetwork) -> Design:
    run = candidate.result.run
    return Design(cast(ConvNet, run.network).architecture, run.augmentation)
