"""The loop that every search runs on, and pruning, with each kind of worker."""

import os
import threading
import time
from functools import partial

import psutil
import pytest

from fitsmith.runtime import ClusterError, clock, open_workers
from fitsmith.runtime.budget import Budget
from fitsmith.runtime.leaderboard import Entry
from fitsmith.runtime.loop import Job, Loop, Proposer


class Listed(Proposer):
    def __init__(self, jobs, budget):
        self.jobs, self.budget = list(jobs), budget

    def ask(self):
        return self.jobs.pop(0) if self.jobs else None

    def seconds_left(self):
        return self.budget.left


def run(jobs, workers, seconds=60, may_end_early=lambda reason: False):
    loop = Loop(Budget(seconds))
    loop.supervise(partial(loop.run, Listed(jobs, loop.budget)), workers, may_end_early)
    return loop.stop_reason


def count_to_five(_, should_stop):
    for step in range(1, 6):
        if should_stop((step, os.getpid())):
            break
    return step


every_kind = pytest.mark.parametrize(
    "open_anywhere", ["inline", "fork", "spawn", "cluster"], indirect=True
)


@every_kind
def test_a_pruner_hears_each_report_in_the_search_s_thread_and_stops_its_own_job(open_anywhere):
    last_steps, heard, threads, outcomes = [2, 9, 1, 4], [[], [], [], []], set(), {}

    def pruner(number, progress):
        heard[number].append(progress[0])
        threads.add((os.getpid(), threading.get_ident()))
        return progress[0] == last_steps[number]

    entries = [Entry(number=number, origin="test") for number in range(4)]
    jobs = [
        Job(count_to_five, (), partial(outcomes.__setitem__, n), None, partial(pruner, n), entry)
        for n, entry in enumerate(entries)
    ]
    slots = 1 if getattr(open_anywhere, "keywords", {}).get("inline") else 2
    assert run(jobs, partial(open_anywhere, slots, None)) == "exhausted"
    assert heard == [[1, 2], [1, 2, 3, 4, 5], [1], [1, 2, 3, 4]]
    assert [outcomes[number].value for number in range(4)] == [2, 5, 1, 4]
    assert [entry.status == "pruned" for entry in entries] == [True, False, True, True]
    assert threads == {(os.getpid(), threading.get_ident())}


@pytest.mark.parametrize("open_anywhere", ["fork", "cluster"], indirect=True)
def test_a_job_that_dies_or_is_cancelled_after_a_report_frees_its_slot(open_anywhere):
    def die(_, should_stop):
        should_stop(0)
        os._exit(3)

    def report_for_ever(_, should_stop):
        while not should_stop(0):
            pass

    with open_anywhere(1, None) as workers:
        workers.submit("dies", die, pruner=bool)
        assert [outcome.error for outcome in workers.collect(60)] == ["worker died (exit code 3)"]
        heard = []
        workers.submit("endless", report_for_ever, pruner=heard.append)
        while len(heard) < 3:
            assert workers.collect(0.01) == []
        workers.cancel("endless")
        count = len(heard)
        workers.submit("next", count_to_five, pruner=lambda progress: progress[0] == 3)
        assert [outcome.value for outcome in workers.collect(60)] == [3]
        assert len(heard) == count


def test_a_time_limit_counts_a_job_s_own_time_and_not_its_pruner_s(fake_clock):
    def slow_pruner(progress):
        fake_clock.advance(100)
        return False

    def hang(_):
        time.sleep(600)

    with open_workers(1, None) as workers:
        workers.submit("waits", count_to_five, time_limit=10, pruner=slow_pruner)
        assert [outcome.value for outcome in workers.collect(60)] == [5]
        workers.submit("hangs", hang, time_limit=10)
        fake_clock.advance(9)
        assert workers.collect(0.01) == []
        fake_clock.advance(1)
        assert [(each.error, each.seconds) for each in workers.collect(60)] == [("timed out", 10)]


def test_no_job_starts_once_the_time_is_up(fake_clock):
    entries = [Entry(number=number, origin="test") for number in range(9)]
    jobs = [Job(lambda _: fake_clock.advance(4), (), id, entry=entry) for entry in entries]
    assert run(jobs, partial(open_workers, 1, None, inline=True), seconds=10) == "timeout"
    assert [(e.seconds, e.ended) for e in entries if e.seconds] == [(4, 4), (4, 8), (4, 12)]
    assert clock.now() == 12


@pytest.mark.filterwarnings("ignore:gone")
@pytest.mark.parametrize(
    ("error", "reason"), [(KeyboardInterrupt, "interrupted"), (ClusterError, "cluster_lost")]
)
def test_an_early_end_is_an_error_only_if_there_is_nothing_to_keep(error, reason):
    pids = []

    def fail(outcome):
        pids.append(outcome.value)
        raise error("gone")

    jobs, workers = [Job(lambda _: os.getpid(), (), fail)], partial(open_workers, 1, None)
    assert run(jobs, workers, may_end_early=lambda given: given == reason) == reason
    with pytest.raises(error):
        run(jobs, workers)
    assert not any(map(psutil.pid_exists, pids))
