"""A kill at any moment, a full disk or a second run loses no finished case. HEADROOM_KILLS sets how many kills."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

from processes import children, wait_for
from running import finish, resuming

KILLS = int(os.environ.get("HEADROOM_KILLS", 6))
LIST = """device = "cpu"
model = { type = "liquid", units = 4, length = 2 }
timing = { warmup = 1, steps = 2 }
sweep.batch = [1, 2, 3, 4, 5, 6]
"""
MIXED = f"""{LIST}
[[workload]]
[[workload]]
name = "search"
sweep = {{ type = "bisect", max = 24 }}
[[workload]]
model = {{ type = "command", args = ["sh", "-c", "setsid sleep 100 & sleep 10{{batch}}"], run_for = 0.1 }}
sweep.batch = [1, 2]
"""


def saved_cases(folder):
    file = folder / "result.json"
    cases = json.loads(file.read_text())["cases"] if file.exists() else []
    return {(case["workload"], case["batch"]): case for case in cases}


def processes_with(mark):
    found = []
    for file in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            found += [file.parent.name] * (mark.encode() in file.read_bytes())
    return found


def test_kills_at_random_moments(runner, tmp_path):
    rng, mark, killed = random.Random(1), str(tmp_path / "mark"), 0
    whole = runner(MIXED)
    assert whole.status == 0, whole.output
    busy_s = sum(case["wall_s"] for case in whole.cases)
    while killed < KILLS:
        command = resuming(runner.command(MIXED))
        folder, status = Path(command[-1]), None
        while status != 0:
            before = saved_cases(folder)
            pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(command, env=os.environ | {"MARK": mark}, **pipes) as process:
                if killed < KILLS:
                    # Loading LibTorch takes longer than the run, and nothing happens meanwhile.
                    while process.poll() is None and not children(process.pid):
                        time.sleep(0.001)
                    time.sleep(rng.uniform(0, busy_s))
                    process.send_signal(rng.choice([signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT]))
                said = process.communicate(timeout=60)[1]
            status = process.returncode
            assert status in (0, -9, -15, -2, 143, 130), said
            killed += status != 0

            after = saved_cases(folder)
            announced = re.findall(r"\] (\w+) .*, (?:probe|batch) (\d+):", said)
            assert {(workload, int(batch)) for workload, batch in announced} | set(before) <= set(after)
            timed = [key for key, case in before.items() if case["purpose"] == "timed" and key[0] != "search"]
            assert all(after[key] == before[key] for key in timed)
            wait_for(lambda: not processes_with(mark), seconds=10)

        result = json.loads((folder / "result.json").read_text())
        assert result["complete"]
        assert [each["largest"] for each in result["recommendations"]] == [6, 24, 2]
        assert len(result["cases"]) == len(after)
        assert sorted(file.name for file in folder.iterdir()) == ["logs", "report.html", "report.md", "result.json"]


def test_a_run_that_cannot_save_prints_what_it_has_and_resumes(runner):
    command = runner.command(LIST)
    folder = Path(command[-1])
    # Python ignores SIGXFSZ, so a write past the limit fails as it does on a full disk.
    full = subprocess.run(["prlimit", "--fsize=6000", *command], capture_output=True, text=True, restore_signals=False)
    saved = saved_cases(folder)
    assert (full.returncode, 0 < len(saved) < 6) == (1, True)
    assert "cannot write" in full.stderr and "--resume" in full.stderr
    assert len(re.findall(r"^\d +ok", full.stdout, re.MULTILINE)) == len(saved) + 1

    (folder / "result.json.123.tmp").write_text("{")
    resumed = finish(resuming(command))
    assert resumed.statuses == ["ok"] * 6
    assert resumed.cases[: len(saved)] == list(saved.values())
    assert not list(folder.glob("*.tmp"))


def test_of_runs_that_start_together_on_one_folder_one_measures(runner):
    command = runner.command(LIST)
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    said = [run.communicate()[1] for run in runs]
    assert sorted(run.returncode for run in runs) == [0, 2, 2]
    assert sum("another run is writing" in text or "is already there" in text for text in said) == 2
    assert len(saved_cases(Path(command[-1]))) == 6
