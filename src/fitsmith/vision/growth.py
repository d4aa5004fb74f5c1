"""The search from scratch: a root network, then generations of its morphed children."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.stats import entropy

from fitsmith.evaluation.losses import SURE
from fitsmith.runtime import Outcome
from fitsmith.vision.augmentation import Augmentation
from fitsmith.vision.contest import Candidate, Contest
from fitsmith.vision.convnet import ConvNet
from fitsmith.vision.plan import Plan
from fitsmith.vision.proposals import Design, Proposal, Proposer
from fitsmith.vision.training import Run, Schedule, first_trial, judge_flips, trial

_ROOT_SHARE, _TRIAL_SHARE, _SEARCH_SHARE = 0.04, 0.012, 0.1
"""Of the training that there is time for."""
_MOST_SEARCH_SHARE = 0.5
_FEWEST_STEPS, _MOST_STEPS = 20, 400
_TRIAL_CALM = 3
"""Trials take the rates of a training this many times as long, to undo less of the parent's."""
_USUAL_SETUP = 0.25
"""Seconds that a GPU takes to get ready for a trial. The first network also waits for libraries."""
_TRIAL_SETUPS = 4
"""A trial trains for at least this many times as long."""
_CHILDREN = 3
_MOST_TRIALS = 100
_HALFWAY_MARGIN = 1.04
_WHITENING_PIXELS = 400_000


class Growth:
    """Each generation trains the leader on, beside a few changed copies that get the same images.

    The best is the next one's parent, so the winner has had every generation's training.
    """

    def __init__(
        self, contest: Contest, plan: Plan, augment: bool, rng: np.random.Generator
    ) -> None:
        self._contest, self._plan, self._augment, self._rng = contest, plan, augment, rng
        self._budget = contest.budget
        # The search's images may be smaller, and so quicker, than the final training's.
        self._speed_up = plan.root.operations(plan.size) / plan.root.operations(plan.sizes[0])
        steps = _TRIAL_SHARE * plan.images * self._speed_up / plan.batch
        self._trial_images = plan.batch * round(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS))
        self._n_scored = contest.rows_to_score(self._trial_images)

    def root(self) -> Candidate:
        contest, plan, data = self._contest, self._plan, self._contest.data
        some = data.train[: 1 + _WHITENING_PIXELS // math.prod(data.pixels.shape[:2])]
        network = ConvNet(plan.root, data.n_classes, plan.sizes[0])
        network.start(data.pixels[some], self._rng)
        run = Run(network, Augmentation(plan.strength * self._augment), self._rng.spawn(1)[0])
        images = max(_ROOT_SHARE * plan.images * self._speed_up, 2 * _FEWEST_STEPS * plan.batch)
        seconds = 2.5 * _ROOT_SHARE * self._budget.left
        job = run, self._schedule(images), seconds, self._n_scored, self._augment
        row = contest.enter("convnet", "first network")
        if (root := contest.record(row, contest.run(first_trial, *job))) is None:
            raise ValueError(f"The first network failed: {row['error']}")
        root.result.run.augmentation = replace(run.augmentation, flips=root.result.flips or 0)
        contest.consider(root)
        return root

    def generations(self, root: Candidate) -> Iterator[Candidate]:
        """Each one's winner."""
        contest, plan, budget = self._contest, self._plan, self._budget
        needed = plan.most_images * self._speed_up / root.result.speed
        # Time that the final training has no use for goes to the search.
        share = np.clip(1 - 1.5 * needed / budget.left, _SEARCH_SHARE, _MOST_SEARCH_SHARE)
        deadline = budget.elapsed + share * budget.left
        # A GPU would spend most of a very short trial getting ready for it.
        setup, speed = _USUAL_SETUP * bool(root.result.setup), root.result.speed
        worth_setup = min(_TRIAL_SETUPS * setup * speed, _SEARCH_SHARE * plan.most_images)
        self._trial_images = max(self._trial_images, round(worth_setup))
        seconds = 1.15 * self._trial_images / speed + setup
        guessing = entropy(np.bincount(contest.data.y))
        has_learnt, seed = root.loss < guessing / 2, int(self._rng.integers(2**31))
        proposer = Proposer(_design(root), plan, self._augment, has_learnt, seed)
        parent, slots = root, contest.workers.slots
        while room := max(0, (budget.n_models or _MOST_TRIALS) - len(contest.rows)):
            trials, limit = min(room, 1 + _CHILDREN), math.inf
            if not budget.n_models:
                rounds = round((deadline - budget.elapsed) / seconds)
                trials = min(room, max(1 + _CHILDREN, slots), rounds * slots)
                limit = min(3 * seconds, budget.left / 10)
                if trials < 2:
                    break
            started, before = budget.elapsed, len(contest.rows)
            job = self._schedule(self._trial_images, _TRIAL_CALM), limit, self._n_scored
            parent = _Generation(contest, proposer, parent, job, self._rng).winner(trials - 1)
            tried = len(contest.rows) - before
            seconds = (budget.elapsed - started) / math.ceil(tried / slots)
            yield parent
            if tried == 1:  # no change was left
                break

    def settle_flips(self, root: Candidate, winner: Candidate) -> None:
        """If the root knew too little to judge flips, the winner judges them."""
        result, run = winner.result, winner.result.run
        if root.result.flips is None and winner is not root and not run.augmentation.flips:
            outcome = self._contest.run(judge_flips, run.network, result.chances)
            run.augmentation = replace(run.augmentation, flips=outcome.value or 0)

    def _schedule(self, images: float, calm: float = 1) -> Schedule:
        plan = self._plan
        return Schedule(images, calm * plan.images / plan.batch, plan.batch, plan.sizes[:1])


class _Generation:
    """The parent trained on, which is the control, and the children that are judged against it."""

    def __init__(
        self,
        contest: Contest,
        proposer: Proposer,
        parent: Candidate,
        job: tuple[Schedule, float, int],
        rng: np.random.Generator,
    ) -> None:
        self._contest, self._proposer, self._job, self._rng = contest, proposer, job, rng
        self._parent = self._best = parent
        self._control: Candidate | None = None
        self._running: dict[str, tuple[dict[str, Any], Proposal | None]] = {}
        self._unjudged: list[tuple[Proposal, Candidate | None]] = []

    def winner(self, children: int) -> Candidate:
        contest, design = self._contest, _design(self._parent)
        self._start(None)
        while True:
            while children and contest.workers.idle and (proposal := self._proposer.ask(design)):
                self._start(proposal)
                children -= 1
            if not self._running:
                return self._best
            for outcome in contest.collect():
                self._receive(outcome)
            while self._control and self._unjudged:
                self._judge(*self._unjudged.pop(0), self._control)

    def _start(self, proposal: Proposal | None) -> None:
        change = proposal.change if proposal else "trained on"
        row, run = self._contest.enter("convnet", change, self._parent), self._parent.result.run
        if proposal:
            run = run.branch(
                cast(ConvNet, run.network).grown(proposal.design.architecture, self._rng)
            )
            run.augmentation = proposal.design.augmentation
        else:
            run = run.branch()
        bar = math.inf
        if proposal and self._control:
            handicap = self._proposer.handicap(proposal.design, _design(self._parent))
            bar = _HALFWAY_MARGIN * self._control.result.halfway / math.exp(handicap)
        self._contest.workers.submit(row["model"], trial, run, *self._job, bar)
        self._running[row["model"]] = row, proposal

    def _receive(self, outcome: Outcome) -> None:
        row, proposal = self._running.pop(outcome.key)
        candidate = self._contest.record(row, outcome)
        if candidate and candidate.result.run.progress < 1:
            row["status"] = "dropped"
        elif candidate:
            self._contest.consider(candidate)
        if proposal:
            self._unjudged.append((proposal, candidate))
        elif candidate:
            self._control = self._best = candidate

    def _judge(self, proposal: Proposal, child: Candidate | None, control: Candidate) -> None:
        is_whole = child is not None and child.row["status"] == "scored"
        par = control.loss if is_whole else control.result.halfway + 1e-9
        self._proposer.tell(proposal, _design(control), child.loss / par if child else math.nan)
        if child is None or not is_whole:
            return
        # Flips pay only over many epochs, so a short trial that does without them often wins by
        # luck. It must show that they do harm.
        drops_flips = proposal.design.augmentation.flips < _design(control).augmentation.flips
        if drops_flips and control.behind(child) < SURE:
            return
        if self._proposer.losses[proposal.design] < self._proposer.losses[_design(self._best)]:
            self._best = child


def _design(candidate: Candidate) -> Design:
    run = candidate.result.run
    return Design(cast(ConvNet, run.network).architecture, run.augmentation)
