"""Several ranks train as one process does on their joined batch, and give one result."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from launching import cases_of, free_port, srun
from rank_models import Layers
from running import finish
from safetensors.torch import save_file

MODELS = Path(__file__).with_name("rank_models.py")
TINY = "device = 'cpu'\nmodel = {type = 'liquid', units = 4, length = 2}\n"


def python_model(name, arguments=""):
    return f"device = 'cpu'\nmodel = {{type = 'python', factory = '{MODELS}:{name}', arguments = {{{arguments}}}}}\n"


def torchrun(command, count):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--no-python", f"--nproc-per-node={count}"]
    return finish([*launcher, "--master-addr=127.0.0.1", f"--master-port={free_port()}", *command])


@pytest.mark.parametrize(("ranks", "passes", "launcher"), [(2, 2, None), (4, 1, torchrun)])
def test_gradients_are_those_of_one_process_on_the_joined_batch(runner, tmp_path, ranks, passes, launcher):
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randn(48, width, dtype=torch.float64, generator=generator) for width in (5, 1))
    save_file({"0": x, "1": y}, tmp_path / "items.safetensors")
    joined, rate = 3 * ranks * passes, 0.125
    experiment = python_model("Layers", f"folder = '{tmp_path}'") + (
        f"""precision = "f64"
        optimizer = {{type = "sgd", lr = {rate}}}
        data = {{type = "tensors", path = "items.safetensors"}}
        sweep = {{batch = 3, effective_batch = {joined}}}
        timing = {{warmup = 0, steps = 4}}
        parallel.bucket = "1 KiB"
        """
    )
    run = launcher(runner.command(experiment), ranks) if launcher else runner(experiment, f"ranks={ranks}")
    assert run.status == 0, run.output
    (case,) = run.cases
    assert (case["ranks"], case["backend"], case["micro_batches"]) == (ranks, "gloo", passes)
    assert run.recommendation["effective_batch"] == joined
    assert case["items_per_s"] == pytest.approx(4 * joined / case["window_s"])
    assert run.stdout.count("Across ranks") == 1

    first, *others = (torch.stack(torch.load(tmp_path / f"rank{rank}.pt"))[::passes] for rank in range(ranks))
    assert all(torch.equal(first, other) for other in others)
    model = Layers().double()
    optimizer = torch.optim.SGD(model.parameters(), rate)
    for step, seen in enumerate((first[:-1] - first[1:]) / rate):
        optimizer.zero_grad()
        rows = slice(step * joined, (step + 1) * joined)
        loss = model(x[rows], y[rows])
        loss.backward()
        torch.testing.assert_close(seen, torch.cat([p.grad.flatten() for p in model.parameters()]), rtol=0, atol=1e-12)
        optimizer.step()
        if step == 0 and passes == 1:
            assert case["loss"]["first"] == pytest.approx(loss.item(), rel=1e-12)
    assert step == 2


def test_buckets_travel_while_the_backward_pass_goes_on(runner):
    settings = ["ranks=2", "sweep.batch=1", "optimizer.type=sgd", "timing.warmup=2", "timing.steps=6"]
    run = runner(python_model("Lingering"), *settings)
    exposed = run.cases[0]["exposed_communication_ms"]["samples"]
    assert min(exposed[1::2]) < min(exposed[::2]) / 2, exposed


def test_a_reentrant_checkpoint_does_not_hide_the_exposed_time(runner):
    settings = ["ranks=2", "sweep.batch=1", "optimizer.type=sgd", "timing.warmup=2", "timing.steps=6"]
    exposed = runner(python_model("Checkpointed"), *settings).cases[0]["exposed_communication_ms"]["samples"]
    assert min(exposed[::2]) > min(exposed[1::2]) / 10, exposed


def test_one_result_for_the_axis(runner, programs):
    run = runner(TINY, "ranks=[1, 2, 3]", "sweep.batch=4", "timing.limit=0.1", "timing.repeats=2")
    assert (run.status, run.statuses) == (0, ["ok"] * 3), run.output
    one, *several = run.cases
    assert (one["backend"], one["scaling"], one["exposed_communication_ms"], one["each_rank"]) == (None, None, None, [])
    for case in several:
        efficiency = case["items_per_s"] / case["ranks"] / one["items_per_s"]
        assert case["scaling"] == {"efficiency": pytest.approx(efficiency), "base_ranks": 1}
        assert [each["rank"] for each in case["each_rank"]] == list(range(case["ranks"]))
        assert case["memory"]["process_bytes"] == case["each_rank"][case["worst_rank"]]["process_bytes"]
        assert len(case["exposed_communication_ms"]["samples"]) == len(case["step_ms"]["samples"])
        assert 0 < case["exposed_communication_ms"]["median"] < case["step_ms"]["median"]
        assert case["loss"]["first"] != one["loss"]["first"]  # each rank has inputs of its own
        for text in (run.stdout, (run.folder / "report.md").read_text(), (run.folder / "report.html").read_text()):
            assert f"{efficiency:.0%}" in text.partition("Across ranks")[2]
    table = subprocess.check_output([programs / "runner", "report", run.folder, "--format", "csv"], text=True)
    assert "scaling.efficiency" in table


def test_inference_exchanges_nothing(runner):
    (case,) = runner(TINY, "ranks=2", "mode=infer", "sweep.batch=4", "timing.steps=5").cases
    assert case["exposed_communication_ms"] is None
    assert case["items_per_s"] == pytest.approx(2 * 4 * 5 / case["window_s"])


def test_the_search_holds_for_the_rank_that_needs_most(runner):
    settings = ["ranks=2", "parallel.find_unused=true", "timing.steps=1", "sweep.multiple_of=32"]
    run = runner(python_model("Uneven"), *settings, "memory.budget=1000MiB", "memory.max_share=1")
    assert run.status == 0, run.output
    assert (run.recommendation["largest"], run.recommendation["safe"]) == (32, 32)
    fits, too_large = run.cases
    assert fits["worst_rank"] == too_large["worst_rank"] == 1
    assert fits["memory"]["allocated_bytes"] > 512 << 20 > fits["each_rank"][0]["allocated_bytes"]
    assert (too_large["status"], too_large["message"][:8]) == ("oom", "rank 1: ")
    assert too_large["wall_s"] < 60
    assert "use batch 32 on each of 2 ranks" in run.stdout


def test_a_weight_without_a_gradient_is_named(runner):
    run = runner(python_model("Uneven"), "parallel.always=true", "sweep.batch=1")
    assert run.statuses == ["error"]
    assert "spare got no gradient" in run.cases[0]["message"]


def test_the_unused_weights_may_change_with_the_step_and_the_rank(runner):
    settings = ["ranks=2", "parallel.find_unused=true", "sweep.batch=1", "optimizer={type='sgd', lr=1}"]
    run = runner(python_model("Routed"), *settings, "timing.warmup=0", "timing.steps=4")
    assert run.statuses == ["ok"], run.output
    # In three steps each expert is used twice, by one rank of the two.
    assert run.cases[0]["loss"] == {"first": 0, "last": -1, "steps": 4}


def test_slurm_tasks_give_the_result_of_local_ranks(runner):
    settings = ["ranks=[1, 2, 3]", "precision=f64", "sweep.batch=2", "timing.warmup=1", "timing.steps=2"]
    command = runner.command(TINY, *settings)
    with srun(command, command, command) as tasks:
        outputs = [task.communicate(timeout=120) for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0, 0], outputs
    assert [stdout for stdout, _ in outputs[1:]] == ["", ""]
    assert [case["loss"] for case in cases_of(command)] == [case["loss"] for case in runner(TINY, *settings).cases]


@pytest.mark.parametrize(
    ("experiment", "said"),
    [
        (TINY + "ranks = 0", "3:9: ranks: expected an integer from 1"),
        (TINY + "ranks = [2, 300]", "3:9: ranks: expected at most 256 without a launcher"),
        ("ranks = 2\nmodel = {type = 'command', args = ['echo', '{batch}']}", "ranks: cannot be applied to a command"),
    ],
)
def test_ranks_that_cannot_be_had_are_refused(runner, experiment, said):
    run = runner(experiment)
    assert run.status == 2
    assert said in run.stderr


@pytest.mark.gpu
def test_two_nccl_ranks_on_one_card_give_the_losses_of_the_joined_batch(runner, tmp_path):
    """NCCL lets two ranks share a card if it takes them for two hosts."""
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randn(12, 64, width, generator=generator) for width in (16, 1))
    save_file({"0": x, "1": y}, tmp_path / "items.safetensors")
    experiment = """
        device = "cuda"
        precision = "f64"
        model = {type = "mamba2", layers = 2, length = 64}
        data = {type = "tensors", path = "items.safetensors"}
        timing = {warmup = 1, steps = 3}
    """
    command = runner.command(experiment, "sweep.batch=2", "parallel.bucket=1MiB")
    with srun(command, command, NCCL_HOSTID="host{rank}", CUDA_VISIBLE_DEVICES="0") as tasks:
        assert [task.wait(timeout=120) for task in tasks] == [0, 0]
    (case,) = cases_of(command)
    assert case["loss"] == pytest.approx(runner(experiment, "sweep.batch=4").cases[0]["loss"], rel=1e-10)


@pytest.mark.gpu
def test_nccl_on_one_card_trains_as_a_plain_process_does(runner):
    experiment = "device = 'cuda'\nkernels = 'tuned'\nmodel = {type = 'mamba2', layers = 2}\nsweep.batch = 2"
    timing = ("timing.warmup=3", "timing.steps=3")
    plain, nccl = (runner(experiment, f"parallel.always={each}", *timing).cases[0] for each in ("false", "true"))
    assert (nccl["status"], nccl["backend"], nccl["graph"], plain["graph"]) == ("ok", "nccl", False, True)
    assert any("CUDA graph" in note for note in nccl["notes"])
    assert nccl["loss"] == pytest.approx(plain["loss"], rel=1e-4)
    assert nccl["exposed_communication_ms"]["median"] > 0

    run = runner(experiment, f"ranks={torch.cuda.device_count() + 1}")
    assert run.status == 2
    assert "each needs a card of its own" in run.stderr
