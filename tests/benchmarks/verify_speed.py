"""The published convolution without verifying, with it, and with the reference on the CPU."""

import re
import statistics

from page import table
from running import Runner, finish

PUBLISHED = (
    "convfp16 -n 32 -c 256 -H 100 -W 100 -k 2376 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 "
    "--in_layout NHWC --fil_layout NHWC --out_layout NHWC -m conv -g 1 -F 4 -t 1"
)


def seconds(runner: Runner, repeats: int, *flags: str) -> list[str]:
    """The medians of the whole process, and of the verifying that it reports."""
    runs = [finish([str(runner.program), *PUBLISHED.split(), *flags]) for _ in range(repeats)]
    assert all(run.status == 0 for run in runs), [run.output for run in runs]
    checking = [float(each) for run in runs for each in re.findall(r"Verifying took ([\d.]+) s", run.stdout)]
    return [f"{statistics.median(each):.2f}" if each else "" for each in ([run.seconds for run in runs], checking)]


def verifying(runner: Runner) -> str:
    seconds(runner, 1, "--verify-numerics")  # brings the libraries into the page cache
    rows = [
        ["Not verifying", *seconds(runner, 3)],
        ["`--verify-numerics`", *seconds(runner, 3, "--verify-numerics")],
        ["With `--reference cpu`", *seconds(runner, 1, "--verify-numerics", "--reference", "cpu")],
    ]
    return table(["Command", "Whole command, s", "Verifying, s"], rows)
