"""Joining results, and the gates."""

import math
import random
import statistics

import pytest
from gate_rates import gate_rates, processes_of
from made_results import case, recommendation, result, search, series, simulated_run
from rendered import from_csv, from_markdown

TIME, MEMORY, BATCH = "--fail-if-slower", "--fail-if-memory-grows", "--fail-if-batch-shrinks"


@pytest.fixture
def joined(tool):
    return lambda *results: from_csv(tool("compare", *results, "--format", "csv").stdout)


def repeated(*medians):
    samples = [sample for median in medians for sample in series(median)["samples"]]
    return case(step_ms={"median": statistics.median(medians), "samples": samples, "repeats": medians})


def test_the_published_cards(tool, inputs):
    page = from_markdown(tool("compare", inputs / "published/a100.json", inputs / "published/h200.json").stdout)
    assert [tuple(row.values()) for row in page.table("OOM")] == [
        ("NVIDIA A100-SXM4-80GB", "f32", "6/10", "4"),
        ("NVIDIA A100-SXM4-80GB", "bf16-mixed", "9/10", "1"),
        ("NVIDIA H200", "f32", "10/10", "0"),
        ("NVIDIA H200", "bf16-mixed", "10/10", "0"),
    ]
    rows = {(row["sample"], row["precision"]): row for row in page.table("speed-up")}
    assert len(rows) == 20 and rows["mp-1890579", "f32"]["speed-up"] == "1.46×"
    assert rows["mp-1850168", "f32"]["speed-up"] == "–"


def test_ours_join_the_published_by_sample_and_precision(tool, joined):
    row = {"task_id": "mp-1", "precision": "f32", "oom": False, "peak_mem_mb": 2048.0, "grid_shape": [8, 8, 16]}
    row |= {"epoch_times_s": [2.2, 1.9, 1.9], "avg_epoch_s": 2.0, "fwd_times_s": [0.5] * 3, "avg_fwd_s": 0.5}
    published = {"gpu": {"name": "NVIDIA H200"}, "results": [row]}
    ours = {"model": "resunet", "sample": "mp-1", "options": {"grid": [8, 8, 16], "recompute": False}}
    both = result(
        [case(1, workload="cold", step_ms=None, epoch_s=series(0.5, 3), **ours), case(1, workload="warm", **ours)]
    )
    cold, warm = joined(published, both)
    assert (cold["speed_up"], cold["memory_ratio"], cold["verdict"]) == ("4", "0.5", "faster")
    assert (warm["speed_up"], warm["memory_ratio"], warm["verdict"]) == ("", "0.5", "not comparable")
    assert "model.recompute of cold and warm: true in NVIDIA H200, but false" in tool("compare", published, both).stdout


@pytest.mark.parametrize("seed", range(5))
def test_cases_join_on_what_was_measured(joined, seed):
    rng = random.Random(seed)
    grid = [(b, p, k, h) for b in (8, 16) for p in ("f32", "bf16") for k in ("stock", "tuned") for h in (1, 2)]
    times = [{key: rng.uniform(1, 100) for key in rng.sample(grid, 14)} for _ in range(2)]
    results = [
        result(
            [
                case(b, ms, precision=p, kernels=k, options={"h": h}, device=f"cuda:{i}")
                for (b, p, k, h), ms in own.items()
            ],
            card=f"card {i}",
        )
        for i, own in enumerate(times)
    ]
    rows = joined(*results)
    assert len(rows) == len(times[0] | times[1])
    for row in rows:
        key = (int(row["batch"]), row["precision"], row["kernels"], int(row["options"][-2]))
        if key in times[0] and key in times[1]:
            assert float(row["speed_up"]) == pytest.approx(times[0][key] / times[1][key])
        else:
            assert (row["speed_up"], row["verdict"]) == ("", "only in base" if key in times[0] else "not in base")


def test_equal_devices_get_distinct_columns(tool):
    made = result([case()], card="H100")
    titles = from_markdown(tool("compare", made, made, "a.json", result([case()], card="L4")).stdout).tables[-1][0]
    assert [title for title in titles if title.endswith("status")] == [
        *("H100 (#1) status", "H100 (b) status", "H100 (#3) status", "L4 status")
    ]


def test_differences_in_conditions_are_named(tool):
    base = result([case()], card="A", experiment={"timing": {"steps": 20}, "memory": {"budget": None}})
    other = result([case(ms=50, kernels="tuned", options={"hidden": 512})], card="B")
    other |= {"experiment": {"timing": {"steps": 20}, "memory": {"budget": "4 GiB"}}}
    other["machine"]["torch"] = "2.12.0"
    text = tool("compare", base, other).stdout
    assert [line for line in text.split("## Differences")[1].split("##")[0].splitlines() if line.startswith("- ")] == [
        "- model.hidden of tft: 256 in A, but 512 in B.",
        "- kernels of tft: stock in A, but tuned in B.",
        "- LibTorch: 2.11.0 in A, but 2.12.0 in B.",
        "- memory.budget: not set in A, but 4 GiB in B.",
    ]
    assert "2.00× as fast" in text


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        ((80, 81, 79), "faster"),
        ((109, 110, 111), "slower"),
        ((100, 101, 99), "same"),
        ((70, 100, 130), "too noisy to tell"),
    ],
)
def test_verdicts_come_from_the_repeats(joined, other, verdict):
    (row,) = joined(result([repeated(100, 101, 99)]), result([repeated(*other)]))
    assert row["verdict"] == verdict
    variance = statistics.mean(statistics.variance(map(math.log, side)) for side in ((100, 101, 99), other))
    half_width = 2.776 * math.sqrt(1.57 * variance * 2 / 3)
    assert float(row["speed_up_high"]) == pytest.approx(float(row["speed_up"]) * math.exp(half_width))


def listed(safe):
    return result([case()], recommendations=[recommendation(case(), safe)])


def one(*arguments, **keys):
    return result([case(*arguments, **keys)])


def stepping(samples, *repeats):
    """A case with these steps, whose throughput counts them all."""
    step_ms = {"median": statistics.median(repeats or samples), "samples": samples, "repeats": repeats}
    return result([case(step_ms=step_ms, items_per_s=64_000 / statistics.mean(samples))])


def unsteady(*levels):
    """A process for each level, with steps up to 20% either side of it."""
    samples = [level * (1 + 0.1 * (i % 5 - 2)) for level in levels for i in range(40)]
    return stepping(samples, *(levels if len(levels) > 1 else ()))


def altered(made, **keys):
    """With other figures at its last size."""
    return made | {"cases": [*made["cases"][:-1], case(made["cases"][-1]["batch"], **keys)]}


def verified(passed, **figures):
    check = recommendation(case(), 1) | {"passed": passed, "summary": "The error is 0.9.", "figures": figures}
    return one() | {"verifications": [check]}


def configured(optimizer="adam", share=0.9, lr=0.1, workloads=False):
    table = {"name": "tft", "optimizer": {"type": optimizer, "lr": lr}, "memory": {"max_share": share}}
    return one() | {"experiment": {"workload": [table]} if workloads else table}


def holding(process, source="nvml-process", budget=4000):
    memory = {"allocated_bytes": 500, "process_bytes": process, "process_source": source, "budget_bytes": budget}
    return one(memory=memory)


def two_models(optimizer):
    table = {"name": "vit", "model": {"type": ["vit", "tft"]}, "optimizer": {"type": optimizer}}
    return one() | {"experiment": {"workload": [table]}}


TWO = result([case(8), case(16)])
SEARCH, NEXT_SEARCH = search(207, 180, [64, 180]), search(206, 179, [64, 179])
CONV, UNTIMED_CONV = (one(model="conv", isolation="in-process", step_ms=series(100, steps)) for steps in (20, 1))


@pytest.mark.parametrize(
    ("base", "other", "gate", "status", "says"),
    [
        (one(), one(ms=104), TIME, 0, "pass, on 1 time"),
        (one(), one(ms=50), TIME, 0, "pass"),
        (one(), one(ms=106), TIME, 1, "is slower: time +6.0%"),
        (one(), result([repeated(70, 100, 130)]), TIME, 1, "too noisy to decide"),
        (one(), one(step_ms={"median": 100, "samples": list(range(52, 152, 5))}), TIME, 1, "steps are unsteady"),
        (one(), result([repeated(90, 110)]), TIME, 1, "raise timing.repeats to 5"),
        (CONV, UNTIMED_CONV, TIME, 1, "more iterations with -i"),
        (CONV, CONV | {"complete": False}, TIME, 1, "incomplete; run its command again"),
        (*[one(model="conv") | {"complete": False}] * 2, TIME, 1, "incomplete; finish it with --resume"),
        (unsteady(26), unsteady(40), TIME, 1, "too noisy to decide"),
        (unsteady(26), unsteady(26), TIME, 1, "too noisy to decide"),
        (unsteady(26, 26, 27), unsteady(39, 40, 40), TIME, 1, "too noisy to decide"),
        (unsteady(26), unsteady(78), TIME, 1, "is slower"),
        (
            one(),
            one(items_per_s=640 / 3),
            TIME,
            1,
            "is slower through stalls: time per item +200.0%, median step +0.0%",
        ),
        (one(), stepping(([100] * 19 + [1000]) * 10), TIME, 1, "through stalls: time per item +45.0%"),
        (one(), stepping([100] * 19 + [400]), TIME, 0, "pass"),
        (result([case()] * 2), one(), TIME, 0, "pass, on 2 times"),
        (one(), result([case(), case(ms=120)]), TIME, 1, "is slower"),
        (one(), verified(False), MEMORY, 1, "tft fails its verification"),
        (verified(False), verified(True), MEMORY, 0, "pass"),
        (one(), result([case(), case(precision="bf16", status="error")]), TIME, 1, "bf16 is new and has failed"),
        (one(), result([case(), case(128, status="timeout")]), TIME, 1, "batch 128 is new and has failed"),
        (one(), result([case(), case(128, status="oom")]), TIME, 0, "pass"),
        (configured(), configured("sgd"), TIME, 2, "they differ in optimizer.type"),
        (configured(), configured(share=0.8, workloads=True), MEMORY, 2, "they differ in memory.max_share"),
        (configured(), configured(lr=0.2, workloads=True), TIME, 0, "optimizer.lr of tft: 0.1 in"),
        (two_models("adam"), two_models("sgd"), TIME, 2, "they differ in optimizer.type"),
        (listed(64), listed(None), MEMORY, 1, "no longer has a safe batch"),
        (holding(1000), holding(1300), MEMORY, 1, "30.0% more process memory"),
        (holding(1000, "card-rise"), holding(1300, "card-rise"), MEMORY, 0, "up to 1.30× the process memory"),
        (holding(1000), holding(1000, budget=4080), MEMORY, 0, "The budget: "),
        (SEARCH, altered(NEXT_SEARCH, ms=220 * 179 / 180), TIME, 1, "base's 180, is slower: time +100.0%"),
        (SEARCH, altered(NEXT_SEARCH, gib=1.3 * 179 * 3.2 / 207), MEMORY, 1, "base's 180, takes 30.0% more memory"),
        (SEARCH, altered(NEXT_SEARCH, purpose="probe"), TIME, 1, 'type = "list"'),
        (SEARCH, NEXT_SEARCH, MEMORY, 0, "pass"),
        (one(), one(step_ms=series(100, 1)), TIME, 1, "no samples"),
        (one(), one(step_ms=None, epoch_s=series(0.1)), TIME, 1, "warm steps and the other cold epochs"),
        (one(), one(step_ms=None), TIME, 1, "one has no times"),
        (one(status="oom"), one(status="oom"), TIME, 1, "No time could be compared"),
        (TWO, one(8), TIME, 1, "batch 16 is missing"),
        (TWO, one(8), MEMORY, 1, "batch 16 is missing"),
        (result([case(), case(precision="bf16")]), one(), TIME, 1, "bf16 is missing"),
        (one(8), TWO, TIME, 0, "pass"),
        (TWO, result([case(8), case(16, status="oom")]), TIME, 1, "no longer runs (oom)"),
        (*[result([case(8), case(16, status="error")])] * 2, TIME, 1, "cannot be checked (error)"),
        (*[result([case(8), case(16, status="oom")])] * 2, TIME, 0, "pass"),
        (one() | {"complete": False}, one(), TIME, 1, "a.json is incomplete"),
        (one(gib=10), one(gib=10.5), MEMORY, 0, "pass, on 1 memory peak"),
        (one(gib=10), one(gib=10.6), MEMORY, 1, "6.0% more memory"),
        (one(), one(memory={"process_bytes": 1}), MEMORY, 1, "cannot be checked"),
        (listed(100), listed(95), BATCH, 0, "pass"),
        (listed(100), listed(94), BATCH, 1, "6.0% smaller: 94, from 100"),
        (listed(100), listed(None), BATCH, 1, "no longer has a safe batch"),
        (one(), one(), BATCH, 1, "No safe batch could be compared"),
        (search(207, 180, [64, 180]), search(206, 179, [64, 179]), BATCH, 0, "pass"),
        (search(207, 180, [64, 180]), search(206, 179, [64, 179]), TIME, 0, "pass"),
        (search(207, 180, [180]), search(206, 179, [179]), TIME, 0, "pass, on 1 time"),
        (one(), one(precision="bf16"), TIME, 2, "a.json and b.json share no case"),
        (one(), one(8), TIME, 2, "share no case"),
        (one(), one(options={"hidden": 8}), TIME, 2, "they differ in model.hidden"),
        (one(), result([case()], card="L4"), MEMORY, 2, "different devices (NVIDIA H100 80GB HBM3 and L4)"),
        (one(), one(device="cpu"), TIME, 2, "different devices"),
        (one(), one(device="cuda:1"), TIME, 0, "pass"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_gates(tool, base, other, gate, status, says):
    done = tool("compare", base, other, gate, "5", status=status)
    assert says in (done.stderr if status else done.stdout)


def test_a_comparison_without_gates_names_what_is_wrong(tool):
    assert "FAIL tft at batch 7 in" in tool("compare", one(), verified(False, batch=7)).stdout
    assert "FAIL tft at batch 7: The error" in tool("report", verified(False, batch=7)).stdout
    text = tool("compare", one(), one(items_per_s=640 / 3)).stdout
    assert "0.33× the throughput" in text and from_markdown(text).table("verdict")[0]["verdict"] == "stalls"
    assert "but the models differ in hidden." in tool("compare", one(), one(options={"hidden": 8})).stdout
    assert "The budget" not in tool("compare", holding(1000), holding(1000, budget=4030)).stdout


def test_different_grids_have_no_ratio(tool, joined):
    small, large = (one(sample="mp-1", options={"grid": [size] * 3}) for size in (8, 80))
    (row,) = joined(large, small)
    assert (row["speed_up"], row["memory_ratio"], row["verdict"]) == ("", "", "not comparable")
    assert "has no figure to compare" in tool("compare", large, small).stdout


def test_times_and_their_ratio_are_medians_of_the_processes(joined):
    (row,) = joined(one(), stepping([90] * 5 + [95] * 5 + [120] * 30, 90, 95, 120))
    assert (float(row["other.step_ms"]), float(row["speed_up"])) == pytest.approx((95, 100 / 95))


def test_published_times_are_not_asked_to_repeat(tool):
    row = {"task_id": "mp-1", "precision": "f32", "oom": False, "epoch_times_s": [3, 1, 2], "avg_epoch_s": 2.0}
    published = {"gpu": {"name": "NVIDIA H200"}, "results": [row]}
    assert "compare two runs of your own" in tool("compare", published, published, TIME, "5", status=1).stderr


def test_every_later_result_is_gated(tool):
    assert "(c): tft is slower" in tool("compare", one(), one(), one(ms=120), TIME, "5%", status=1).stderr


@pytest.mark.parametrize("limit", ["", "nan", "inf", "-1", "five", "5,5"])
def test_a_limit_must_be_a_percentage(tool, limit):
    assert "percentage" in tool("compare", one(), one(), TIME, limit, status=2).stderr


@pytest.mark.parametrize(
    ("spread", "jitter", "repeats"), [(0.01, 0.005, 1), (0.01, 0.02, 3), (0.015, 0.03, 5), (0.03, 0.03, 10)]
)
def test_error_rates_on_simulated_runs(programs, spread, jitter, repeats):
    processes = processes_of(simulated_run(1, 500, spread, jitter)["cases"][0]["step_ms"])
    same, slower = (gate_rates(programs / "report_tool", processes, repeats, slowdown) for slowdown in (0, 10))
    assert same.failed <= 0.01
    assert slower.failed - slower.too_noisy >= 0.95
