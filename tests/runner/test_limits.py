"""Input past a stated limit is refused within a second and in little memory, and input within it is not slow."""

import resource
import subprocess

import pytest

MODEL = "device = 'cpu'\nmodel.type = 'liquid'\n"
PLAN, CONV, REPORT = (
    ["input", "--dry-run"],
    ["conv", "--device", "cpu", "--commands-file", "input"],
    ["report", "input"],
)


def count(last):
    return list(range(1, last + 1))


def grids(number):
    listed = ",".join(f"{{name='{each}',grid=[32,32,32]}}" for each in range(number))
    return f"device = 'cpu'\nmodel.type = 'resunet'\ndata.samples = [{listed}]"


@pytest.fixture(scope="module")
def frugally(programs, tmp_path_factory):
    """Runs the runner on a file's text. Processor time stands for time, as other tests share the machine."""
    folder = tmp_path_factory.mktemp("limits")

    def measured(words, text):
        (folder / "input").write_text(text)
        command = ["prlimit", f"--data={768 << 20}", "--cpu=20", programs / "runner", *words]
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return done, resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    _, start_up = measured(PLAN, MODEL)

    def run(words, text):
        done, seconds = measured(words, text)
        assert seconds - start_up < 1, done.stderr[:200]
        return done

    return run


PAST = {
    "at most 1 MiB": (["/dev/zero"], ""),
    "over 10000 subjects": (PLAN, MODEL + "[[workload]]\n" * 50_000),
    "over 100000 cases": (PLAN, f"{MODEL}seed = {count(5000)}\nsweep.batch = {count(50_000)}"),
    "options to over 32 MiB": (PLAN, f"{MODEL}seed = {count(9000)}\nname = '{'x' * 900_000}'"),
    "there are 20000, and the limit is 10000": (PLAN, grids(20_000)),
    "1000 [[data]] tables": (PLAN, MODEL + "[[data]]\n" * 50_000),
    "1000 keys in a table": (PLAN, "[model.arguments]\n" + "".join(f"k{key}=1\n" for key in range(90_000))),
    "64 levels of nesting": (PLAN, "a." * 100 + "a = 1"),
    "over 1000 dots": (PLAN, "a." * 400_000 + "a = 1"),
    "at most 16 MiB": ([*CONV[:-1], "/dev/zero"], ""),
    "limit is 10000 commands": (CONV, "conv -n 1\n" * 1_000_000),
    "more than 2000 keys": (REPORT, '{"experiment":{' + ",".join(f'"{key}":1' for key in range(300_000)) + "}}"),
}


@pytest.mark.parametrize("cause", PAST)
def test_past_a_limit(frugally, cause):
    done = frugally(*PAST[cause])
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr[:200]


def test_a_long_list_of_samples_is_not_copied_for_each(frugally):
    assert len(frugally(PLAN, grids(5000)).stdout.splitlines()) == 5000


def test_saving_does_not_encode_earlier_cases_again(frugally):
    assert frugally([*CONV, "--out", "saved"], "conv -n 1 -H 4 -W 4 -F 1 -i 1\n" * 500).returncode == 0
