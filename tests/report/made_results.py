"""Results made up for tests, in the format that the runner writes."""

import random
import statistics
from typing import Any

Record = dict[str, Any]
GIB = 1 << 30
SUBJECT = "workload model options data sample precision kernels mode device ranks settings".split()  # noqa: SIM905


def series(median: float, count: int = 20) -> Record:
    """Samples within 0.2% of their median."""
    samples = [median * (1 + 0.002 * (i % 3 - 1)) for i in range(count)]
    return {"median": statistics.median(samples), "samples": samples, "repeats": []}


def case(batch: int = 64, ms: float = 100, gib: float = 1, status: str = "ok", **keys: Any) -> Record:
    made: Record = {
        **{"workload": keys.get("model", "tft"), "model": "tft", "options": {"hidden": 256}, "data": "synthetic"},
        **{"sample": None, "precision": "f32", "kernels": "stock", "mode": "train", "device": "cuda:0", "ranks": 1},
        **{"settings": {}, "batch": batch, "status": status},
        "memory": {
            "allocated_bytes": int(gib * GIB),
            "process_bytes": int((gib + 0.75) * GIB),
            "budget_bytes": 4 * GIB,
        },
    }
    if status in ("ok", "tight") and keys.get("purpose") != "probe":
        shares = {"step_ms": 1, "forward_ms": 0.3, "backward_ms": 0.6, "optimizer_ms": 0.08, "data_wait_ms": 0.001}
        made |= {name: series(ms * share) for name, share in shares.items()}
        made["items_per_s"] = 1000 * batch * keys.get("ranks", 1) / ms
    return made | keys


def recommendation(of: Record, safe: int | None, **keys: Any) -> Record:
    sizes = {"largest": safe, "safe": safe, "fastest": safe, "failed": safe is None}
    return (
        {key: of[key] for key in SUBJECT} | {"sweep": "list", "reason": "It is the largest size listed."} | sizes | keys
    )


def result(cases: list[Record], card: str = "NVIDIA H100 80GB HBM3", **keys: Any) -> Record:
    cards = [{"id": f"cuda:{i}", "name": card, "memory_bytes": 80 * GIB} for i in range(2)]
    machine = {"devices": [{"id": "cpu", "name": "AMD EPYC"}, *cards], "torch": "2.11.0"}
    return {"format": 1, "command": ["runner", "exp.toml"], "machine": machine, "cases": cases} | keys


def search(largest: int, safe: int, timed: list[int], **keys: Any) -> Record:
    """A bisection's probes, timed sizes and answer."""
    gib = 3.2 / largest
    cases = [case(size, gib=size * gib, purpose="probe", **keys) for size in (1, 2)]
    cases += [case(largest, gib=3.2, status="tight", purpose="probe", **keys)]
    cases += [case(largest + 1, status="oom", purpose="probe", **keys)]
    cases += [case(size, ms=20 + size / 2, gib=size * gib, **keys) for size in timed]
    found = {"sweep": "bisect", "largest": largest, "fastest": timed[0], "probes": 4, "search_s": 2.1}
    return result(cases, recommendations=[recommendation(cases[0], safe, **found)])


def simulated_run(seed: int, processes: int, spread: float, jitter: float, steps: int = 20) -> Record:
    """Processes differ by `spread`, steps within one by `jitter`, and a step is much like the one before it."""
    rng = random.Random(seed)
    samples, medians, likeness = [], [], 0.7
    for _ in range(processes):
        level, wander = 100 * rng.lognormvariate(0, spread), rng.gauss(0, jitter)
        for _ in range(steps):
            wander = likeness * wander + rng.gauss(0, jitter) * (1 - likeness**2) ** 0.5
            samples.append(level * (1 + wander) * (1.5 if rng.random() < 0.02 else 1))
        medians.append(statistics.median(samples[-steps:]))
    return result([case(step_ms={"median": statistics.median(medians), "samples": samples, "repeats": medians})])


HOSTILE = [
    "a|b",
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    'it\'s "quoted", with; more',
    "=1+1",
    "-2 `code` *b* _i_ ~~s~~",
    "[link](page) ![i](x) &amp; \\| \\",
    "1. # 格子 نموذج",
]


def hostile_result() -> Record:
    """Each hostile name as a workload, a sample, a precision, a message and a note."""
    cases = [
        case(batch, workload=name, sample=name, precision=precision, notes=[name])
        for name in HOSTILE
        for precision in ("f32", name)
        for batch in (1, 2)
    ]
    failed = [case(3, status="error", workload=name, sample=name, message=f"```\n{name}\n</pre>") for name in HOSTILE]
    advice = [recommendation(each, 2, reason=each["workload"]) for each in cases[::4]]
    return result(cases + failed, card=HOSTILE[1], recommendations=advice, notes=HOSTILE, command=HOSTILE)
