"""A failure costs one case, and an interrupted run loses nothing."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from processes import alive, wait_for
from running import ROOT, finish, resuming

TINY = "model = {type = 'liquid', units = 4, length = 2}\nsweep.batch = [2, 4]\ntiming.steps = 3\n"


def odd(device="cpu", **arguments):
    listed = ", ".join(f"{key} = {json.dumps(value)}" for key, value in arguments.items())
    factory = Path(__file__).with_name("odd_models.py")
    return f"""
        device = "{device}"
        model = {{type = "python", factory = "{factory}:Odd", arguments = {{{listed}}}}}
        timing = {{warmup = 1, steps = 4}}
    """


def test_the_case_after_an_oom_has_the_peak_that_it_has_alone(runner, device):
    experiment = (
        f"device = '{device}'\nmodel = {{type = 'mamba2', layers = 1}}\nmemory.budget = '2GB'\ntiming.steps = 1"
    )
    run = runner(experiment, "sweep.batch=[2000, 4000, 2]")
    assert (run.status, run.statuses) == (0, ["oom", "skipped", "ok"])
    assert run.cases[0]["step_ms"] is None
    assert run.cases[0]["memory"]["process_bytes"] <= 2 << 30
    alone = runner(experiment, "sweep.batch=[2]").cases[0]
    assert run.cases[2]["memory"]["allocated_bytes"] == alone["memory"]["allocated_bytes"]


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        ("crash", "error", "Segmentation fault"),
        ("shape_error", "error", "in shape_error"),
        ("assertion", "error", "integer out of range"),
        ("error_in_backward", "error", "in assertion"),
        ("engine_error", "error", "unable to find an engine"),
        ("engine_error_after_oom", "oom", "unable to find an engine"),
        ("swallowed_oom", "tight", "fell back"),
        ("diverge", "diverged", "not finite"),
        ("leak", "tight", "keeps growing"),
    ],
)
def test_a_fault_gets_its_status(runner, device, fault, status, said):
    run = runner(odd(device, fault=fault, above=2), "sweep.batch=[4, 2]" if fault == "crash" else "sweep.batch=4")
    assert run.statuses == [status, "ok"][: len(run.cases)], run.output
    assert said in run.cases[0]["message"]
    assert run.status == (status in ("error", "diverged"))


def test_a_hang_is_a_timeout(runner):
    run = runner(odd(fault="hang") + "[[workload]]\ntiming.timeout = 1\n[[workload]]\n" + TINY, "sweep.batch=2")
    assert (run.status, run.statuses) == (1, ["timeout", "ok"])


def test_memory_outside_tensors_counts_on_the_cpu(runner):
    assert runner(odd(fault="hoard"), "sweep.batch=1", "memory.budget=1500MiB").statuses == ["oom"]


def test_times_are_the_clocks(runner):
    (case,) = runner(odd(fault="sleep", width=4), "sweep.batch=10").cases
    assert min(case["forward_ms"]["samples"]) >= 50
    phases = zip(*(case[f"{phase}_ms"]["samples"] for phase in ("data_wait", "forward", "backward", "optimizer")))
    assert all(sum(parts) <= step for parts, step in zip(phases, case["step_ms"]["samples"], strict=True))
    assert 0 < case["items_per_s"] <= 10 * 4 / sum(case["step_ms"]["samples"]) * 1e3
    assert case["mfu"] is None


@pytest.mark.gpu
def test_a_step_that_waits_for_the_device_runs_without_a_graph_and_says_so(runner):
    (case,) = runner(odd("cuda", fault="wait_for_device"), "sweep.batch=2", "kernels=tuned").cases
    assert (case["status"], case["graph"]) == ("ok", False)
    assert "not a CUDA graph" in " ".join(case["notes"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_a_result_and_no_child_and_resumes(runner, tmp_path, stop):
    marker = tmp_path / "pids"
    command = runner.command(odd(fault="hang", above=2, marker=str(marker)), "sweep.batch=[2, 4]")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: marker.exists() and marker.read_text())
        second = finish(resuming(command))
        assert (second.status, "another run" in second.stderr) == (2, True)
        process.send_signal(stop)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    wait_for(lambda: not any(map(alive, marker.read_text().split())))
    stopped = second.result
    assert (len(stopped["cases"]), stopped["complete"]) == (1, False)

    assert finish(command).status == 2
    assert "another experiment" in finish(resuming(command, "--set", "seed=1")).stderr
    resumed = finish(resuming(command))
    assert (resumed.status, resumed.statuses, resumed.result["complete"]) == (0, ["ok", "ok"], True)
    assert resumed.cases[0] == stopped["cases"][0]


def test_tables_go_to_stdout_and_results_to_a_new_folder(runner, tmp_path):
    command = runner.command(TINY, "timing.repeats=2")[:-2]
    for _ in range(2):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "liquid" in done.stdout and "[1/2]" in done.stderr and "\x1b" not in done.stderr + done.stdout
    folders = list((tmp_path / "results").iterdir())
    assert [sorted(file.name for file in each.iterdir()) for each in folders] == [
        ["report.html", "report.md", "result.json"]
    ] * 2
    step = json.loads((folders[0] / "result.json").read_text())["cases"][0]["step_ms"]
    assert (len(step["samples"]), len(step["repeats"])) == (6, 2)


def test_a_terminal_shows_the_time_remaining(runner):
    screen, terminal = pty.openpty()
    subprocess.run(runner.command(TINY), stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b" left: liquid" in os.read(screen, 1 << 16)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("precision = 'bf61'", ":4:13: precision: expected one of f32, f32-strict, tf32, bf16-mixed, fp16-mixed, bf16"),
        ("device = 'cuda:42'", ":4:10: device: expected a device of this machine"),
        ("data = {type = 'zarr', path = 'nowhere'}", "nowhere"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(runner, line, said):
    run = runner(TINY + line)
    assert (run.status, run.stdout, run.folder.exists()) == (2, "", False)
    assert said in run.stderr


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_a_shipped_config_is_valid(runner, config):
    run = runner(config, "--dry-run")
    assert (run.status, run.folder.exists()) == (0, False)
    jobs, known = run.stdout.splitlines(), {"resunet-precision": 20, "laptop-4gb": 3}
    assert len(jobs) == known[config.stem] if config.stem in known else jobs
