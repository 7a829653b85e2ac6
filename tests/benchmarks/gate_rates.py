"""How often the time gate raises a false alarm, and how often it catches a slowdown, on real runs.

    python tests/benchmarks/gate_rates.py build/bin/runner RUN1 RUN2 ... --repeats 1 3 5

The runs are of one experiment, with `[timing] steps` given. For each case, their processes are dealt at random into a
base and another run that share none. Each such pair is one case of a made-up result, so that one call of `compare`
judges them all. The pairs reuse processes, so the rates are only as good as the number of processes, which is printed.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from page import table

Record = dict[str, Any]
Process = list[float]  # its step times
KEYS = ("workload", "options", "data", "sample", "precision", "kernels", "mode", "ranks", "settings", "batch")


class Rates(NamedTuple):
    failed: float  # the share of pairs on which the gate exits 1
    too_noisy: float  # the part of that share which it could not decide


def processes_of(step_ms: Record) -> list[Process]:
    samples, medians = step_ms["samples"], step_ms.get("repeats") or [step_ms["median"]]
    steps, left_over = divmod(len(samples), len(medians))
    processes = [samples[i * steps : (i + 1) * steps] for i in range(len(medians))]
    if left_over or any(abs(statistics.median(each) / median - 1) > 1e-6 for each, median in zip(processes, medians)):
        raise SystemExit("the processes took different numbers of steps: give [timing] steps")
    return processes


def read_runs(paths: list[Path]) -> dict[str, list[Process]]:
    """The processes of each timed case, over all runs."""
    found: dict[str, list[Process]] = defaultdict(list)
    for path in paths:
        for case in json.loads((path / "result.json" if path.is_dir() else path).read_text())["cases"]:
            if case.get("step_ms"):
                found[json.dumps([case.get(key) for key in KEYS])] += processes_of(case["step_ms"])
    return found


def made_result(runs: list[list[Process]], factor: float) -> Record:
    cases = []
    for number, processes in enumerate(runs):
        samples = [factor * step for process in processes for step in process]
        repeats = [factor * statistics.median(process) for process in processes] if len(processes) > 1 else []
        step_ms = {"median": statistics.median(repeats or samples), "samples": samples, "repeats": repeats}
        cases.append({"workload": "pair", "model": "pair", "batch": number + 1, "status": "ok", "step_ms": step_ms})
    return {"format": 1, "cases": cases}


def gate_rates(
    runner: Path, processes: list[Process], repeats: int, slowdown: float, gate: float = 5, pairs: int = 1000
) -> Rates:
    rng = random.Random(0)
    dealt = [rng.sample(processes, 2 * repeats) for _ in range(pairs)]
    with tempfile.TemporaryDirectory() as folder:
        base, other = Path(folder, "base.json"), Path(folder, "other.json")
        base.write_text(json.dumps(made_result([each[:repeats] for each in dealt], 1)))
        other.write_text(json.dumps(made_result([each[repeats:] for each in dealt], 1 + slowdown / 100)))
        command = [str(runner), "compare", str(base), str(other), "--fail-if-slower", str(gate), "--format", "csv"]
        done = subprocess.run(command, capture_output=True, text=True)
    failures = re.findall(r"^gate: .* at batch \d+ is (slower|too noisy)", done.stderr, re.MULTILINE)
    if done.returncode != bool(failures) or len(failures) != done.stderr.count("gate: "):
        raise SystemExit(f"compare exited with {done.returncode}: {done.stderr}")
    return Rates(len(failures) / pairs, failures.count("too noisy") / pairs)


def rates_table(
    runner: Path, runs: list[Path], all_repeats: list[int], gate: float = 5, slowdown: float = 10, pairs: int = 1000
) -> str:
    rows: list[list[object]] = []
    for key, processes in read_runs(runs).items():
        name = "{workload}, {precision}, {kernels}, batch {batch}".format(**dict(zip(KEYS, json.loads(key))))
        medians = [statistics.median(process) for process in processes]
        for repeats in all_repeats:
            if 2 * repeats > len(processes):
                rows.append([name, len(processes), "", repeats, f"needs {2 * repeats} processes", "", "", ""])
                continue
            same, slower = (gate_rates(runner, processes, repeats, each, gate, pairs) for each in (0, slowdown))
            spread = statistics.stdev(medians) / statistics.mean(medians)
            rates = [same.failed - same.too_noisy, same.too_noisy, slower.failed, slower.failed - slower.too_noisy]
            rows.append([name, len(processes), f"{spread:.2%}", repeats, *(f"{rate:.1%}" for rate in rates)])
    verdicts = ["Same code: slower", "Same code: too noisy", "Slowdown fails the gate", "As slower"]
    return table(["Case", "Processes", "Their spread", "`repeats`", *verdicts], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runner", type=Path)
    parser.add_argument("runs", type=Path, nargs="+", help="result files, or the folders of runs")
    parser.add_argument("--repeats", type=int, nargs="+", default=[1, 3, 5], help="processes on each side of a pair")
    parser.add_argument("--gate", type=float, default=5, help="percent")
    parser.add_argument("--slowdown", type=float, default=10, help="percent")
    parser.add_argument("--pairs", type=int, default=1000)
    options = parser.parse_args()

    print(rates_table(options.runner, options.runs, options.repeats, options.gate, options.slowdown, options.pairs))


if __name__ == "__main__":
    main()
