"""Files as people save and type them give the clean file's result, or a message that names the cause."""

import subprocess

import pytest
from running import finish

CLEAN = """device = "cpu"
precision = "bf16-mixed"
memory.budget = "4 GiB"
model = { type = "liquid", units = 4, length = 2 }
sweep.batch = [2]
timing = { warmup = 1, steps = 2 }
"""
COMMANDS = "conv -n 1 -F 1 -i 1 # first\nconv -n 2 -F 1 -i 1\n"


def test_an_experiment_from_windows_in_a_folder_with_spaces_and_accents(runner, tmp_path):
    file = tmp_path / "mes expériences" / "première idée.toml"
    file.parent.mkdir()
    typed = CLEAN.replace("bf16", "BF16").replace("4 GiB", "4\u00a0GB").replace("cpu", "CPU")
    file.write_text(typed, encoding="utf-8-sig", newline="\r\n")
    saved = finish([*runner.command(file)[:-1], str(file.parent / "résultat 1")])
    assert saved.status == 0, saved.output
    clean = runner(CLEAN)
    assert saved.result["experiment"] | {"device": "cpu"} == clean.result["experiment"]
    assert saved.cases[0]["loss"] == clean.cases[0]["loss"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "it is UTF-16; save it as UTF-8"),
        (CLEAN.replace("\n", "\r").encode(), "saw CR alone"),
        (CLEAN.replace('"cpu"', "“cpu”").encode(), "straight quotes"),
        (CLEAN.replace('"4 GiB"', "4GB  # my card's").encode(), "straight quotes"),
    ],
    ids=["utf-16", "cr", "curly", "unquoted"],
)
def test_an_experiment_that_is_not_toml(runner, tmp_path, content, cause):
    (tmp_path / "saved.toml").write_bytes(content)
    run = runner(tmp_path / "saved.toml")
    assert (run.status, cause in run.stderr) == (2, True), run.stderr


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [
        (COMMANDS.replace(" ", "\u00a0").encode(), 0, "line 2: conv: input 2x3x32x32"),
        (COMMANDS.replace("\n", "\r").encode(), 2, "saw CR alone"),
        (COMMANDS.encode("utf-16"), 2, "it is UTF-16"),
    ],
    ids=["no-break", "cr", "utf-16"],
)
def test_commands(programs, content, status, said):
    command = [programs / "runner", "conv", "--device", "cpu", "--commands-file", "/dev/stdin"]
    done = subprocess.run(command, input=content, capture_output=True)
    assert (done.returncode, said.encode() in done.stdout + done.stderr) == (status, True), done.stderr
