"""A rank that dies or hangs costs one case, on all ranks, and nothing is left."""

import os
import signal

import pytest
from launching import cases_of, connected_children, connections, srun, started
from processes import alive, children, wait_for

# The first case lasts until a test ends it.
TWO_CASES = """
    device = "cpu"
    model = {type = "liquid", units = 4, length = 2}
    sweep.batch = 2
    workload = [{name = "long", timing = {steps = 1000000, timeout = 4}}, {name = "short", timing.steps = 2}]
"""


def on_loopback_only(pids):
    return {row[1].partition(":")[0] for pid in pids for row in connections(pid)} <= {
        "0100007F",
        "0000000000000000FFFF00000100007F",
    }


FAULTS = [(signal.SIGKILL, "error", "rank 1: the process crashed"), (signal.SIGSTOP, "timeout", "no progress for 4 s")]


@pytest.mark.parametrize(("fault", "status", "said"), FAULTS)
def test_a_local_rank(runner, fault, status, said):
    command = runner.command(TWO_CASES, "ranks=3")
    with started(command) as process:
        ranks = connected_children(process.pid, 3)
        assert on_loopback_only(ranks)
        os.kill(ranks[1], fault)
        assert process.wait(timeout=60) == 1
    lost, after = cases_of(command)
    assert (lost["status"], after["status"]) == (status, "ok")
    assert lost["message"].startswith(said)
    assert lost["items_per_s"] is None
    assert not any(map(alive, ranks))


def test_a_launched_rank(runner):
    fault, status, said = FAULTS[0]
    command = runner.command(TWO_CASES)
    with srun(command, command) as (leader, follower):
        (rank,) = connected_children(follower.pid, 1)
        assert on_loopback_only([rank, leader.pid, *children(leader.pid)])
        os.kill(rank, fault)
        assert (leader.wait(timeout=60), follower.wait(timeout=10)) == (1, 0)
    lost, after = cases_of(command)
    assert (lost["status"], after["status"], after["ranks"]) == (status, "ok", 2)
    assert lost["message"].startswith(said)


def test_cases_that_need_a_lost_runner_fail_and_the_rest_go_on(runner):
    command = runner.command(TWO_CASES.replace("timing.steps = 2", "ranks = [2, 1], timing = {steps = 2, timeout = 4}"))
    with srun(command, command) as (leader, follower):
        connected_children(follower.pid, 1)
        follower.kill()
        assert leader.wait(timeout=60) == 1
    cases = cases_of(command)
    assert [case["status"] for case in cases] == ["error", "error", "ok"]
    assert {case["message"] for case in cases[:2]} == {"rank 1: its runner has been silent for 4 s"}


def test_followers_leave_with_a_killed_leader(runner):
    command = runner.command(TWO_CASES)
    with srun(command, command) as (leader, follower):
        pids = connected_children(follower.pid, 1) + children(leader.pid)
        leader.kill()
        assert follower.wait(timeout=60) == 1
        assert "cannot reach the other ranks" in follower.stderr.read()
    wait_for(lambda: not any(map(alive, pids)))


def test_a_follower_with_another_experiment_is_named(runner):
    short = "device = 'cpu'\nmodel.type = 'liquid'\nsweep.batch = 1"
    with srun(runner.command(short), runner.command(short, "model.units=8")) as tasks:
        assert [task.wait(timeout=60) for task in tasks] == [2, 0]
        assert "rank 1 has another experiment" in tasks[0].stderr.read()
