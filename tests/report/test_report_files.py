"""Bad input, output files and large results."""

import json
import os
import resource
import subprocess

import pytest
from made_results import case, result

GOOD = json.dumps(result([case()]))


@pytest.mark.parametrize("command", ["report", "compare"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GOOD[:200], "truncated"),
        ("", "empty"),
        ("[model]\n", "not JSON"),
        (GOOD + GOOD, "not JSON"),
        ('{"cases": [{"batch": "new"}], "format": 2}', "format is 2, newer"),
        ('{"name": "left-pad", "format": "esm"}', "not a headroom result"),
        ('{"format": 1}', "not a headroom result"),
        ("[1, 2]", "not a headroom result"),
        ('{"gpu": {"name": "L4"}, "results": [{"mean": 1}]}', "needs task_id"),
        ('{"gpu": {}, "results": []}', "gpu.name"),
        ('{"format": "1", "cases": []}', "format: expected an integer"),
        ('{"format": 1, "cases": [{}]}', "cases[0].model"),
        (GOOD.replace('"batch": 64', '"batch": "64"'), 'cases[0].batch: expected an integer, saw "64"'),
        (GOOD.replace('"ok"', '"fine"'), "cases[0].status: expected one of ok"),
        (GOOD.replace('"median": 100', '"median": -100'), "cases[0].step_ms: expected times"),
        ('{"a": ' + "[" * 100_000, "nested"),
        ('{"results": [{"mean": 1}], "cases": [{"name": "a"}]}', "not a headroom result"),
        (
            '{"gpu": {"name": "L4"}, "results": [{"task_id": "a", "precision": "f32", "oom": false, "avg_fwd_s": -1}]}',
            "results[0].forward_ms",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_names_the_file_and_the_cause(tool, tmp_path, command, text, cause):
    (tmp_path / "bad.json").write_text(text)
    done = tool(command, *([json.loads(GOOD)] if command == "compare" else []), "bad.json", status=2)
    assert done.stderr.startswith("bad.json: ") and cause in done.stderr and not done.stdout


def test_an_absent_or_huge_file_is_refused(tool, tmp_path):
    assert "result.json: cannot read it: No such file" in tool("report", ".", status=2).stderr
    with open(tmp_path / "huge.json", "wb") as file:
        file.truncate(3 << 30)
    assert "at most 2 GiB" in tool("report", "huge.json", status=2).stderr


def test_a_file_saved_again_by_another_program_reads_the_same(tool, tmp_path):
    made = result([case(), case(precision="bf16")])
    text = json.dumps(made | {"added_later": {"x": [1]}}, indent=2, sort_keys=True)
    (tmp_path / "saved.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert tool("report", "saved.json").stdout == tool("report", made).stdout
    (tmp_path / "saved.json").write_text(text, encoding="utf-16")
    assert "it is UTF-16" in tool("report", "saved.json", status=2).stderr


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("yes", "not JSON"),
        ("yes ''", "from a pipe is at most 128 MiB"),
        ("""echo '{"notes": ['; yes '"a note",'""", "from a pipe is at most 128 MiB"),
        ("""echo '{"format": 1, "cases": ['; yes {},""", "more than 1000000 cases"),
        ("""echo '{"format": 1, "cases": ['; yes '{"model": "tft"},'""", "more than 1000000 cases"),
        ("""echo '{"cases": ['; yes {}, | head -999999; echo '{}], "format": 1}'""", "cases[0].model"),
    ],
)
def test_a_flood_is_refused_within_a_second_and_in_little_memory(programs, source, cause):
    script = f'{{ {source}; }} | prlimit --data={160 << 20} --cpu=1 "$0" report /dev/stdin'
    done = subprocess.run(["bash", "-c", script, programs / "report_tool"], capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_result_reads_the_same_from_a_pipe(programs, tool):
    piped = subprocess.run([programs / "report_tool", "report", "/dev/stdin"], input=GOOD.encode(), capture_output=True)
    assert piped.stdout.decode() == tool("report", json.loads(GOOD)).stdout


@pytest.mark.parametrize(
    "cases",
    [
        [],
        [case(gib=0, step_ms={"median": 0, "samples": [0, 0]})],
        [case(b, 1e308, input={"shape": [1 << 62] * 17 * b}, sample=str(b)) for b in (1, 2)],
    ],
)
@pytest.mark.parametrize("form", ["text", "md", "html", "csv"])
def test_odd_results_still_render(tool, cases, form):
    made = json.loads(json.dumps(result(cases)).replace("Infinity", "1e308"))
    assert tool("report", made, "--format", form).stdout
    assert tool("compare", made, made, "--format", form).stdout


def test_out_takes_its_format_from_the_ending(tool, tmp_path):
    for name, start in {"r.html": "<!doctype", "r.csv": "workload,", "r.md": "# "}.items():
        assert not tool("report", result([case()]), "--out", name).stdout
        assert (tmp_path / name).read_text().startswith(start)
    assert "cannot write absent/r.md" in tool("report", "a.json", "--out", "absent/r.md", status=2).stderr
    assert "one of text, md, html, csv" in tool("report", "a.json", "--format", "pdf", status=2).stderr


def test_out_writes_into_a_pipe_and_does_not_replace_it(tool, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        tool("report", result([case()]), "--out", "pipe")
        assert pipe.read().startswith("# tft") and (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("out", ["run/result.json", "run/../run/result.json", "link.md"])
def test_out_never_overwrites_an_input(tool, tmp_path, out):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/result.json").write_text(GOOD)
    (tmp_path / "link.md").symlink_to("run/result.json")
    assert "would overwrite" in tool("report", "run", "--out", out, status=2).stderr
    assert "would overwrite" in tool("compare", result([case()]), "run", "--out", out, status=2).stderr
    assert (tmp_path / "run/result.json").read_text() == GOOD


@pytest.mark.parametrize("varied", ["batch", "sample", "workload", "options", "nothing"])
def test_time_grows_in_proportion_to_the_cases(tool, tmp_path, varied):
    def cpu_seconds(count):
        brief = {"model": "tft", "status": "ok", "step_ms": {"median": 1}, "memory": {"allocated_bytes": 1}}
        value = {"batch": lambda i: i + 1, "options": lambda i: {"hidden": i}}.get(varied, str)
        cases = [brief | {varied: value(i // 2), "precision": ["f32", "bf16"][i % 2]} for i in range(count)]
        (tmp_path / "many.json").write_text(json.dumps(result(cases)))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        tool("report", "many.json", "--out", "many.html")
        tool("compare", "many.json", "many.json", "--fail-if-memory-grows", "0", "--out", "many.md")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    assert cpu_seconds(20_000) < 25 * cpu_seconds(2_000)  # a square law would give 100
