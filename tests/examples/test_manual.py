"""The manual's commands and experiments work as they are written, at a size that a test can afford."""

import re
import shlex
import shutil
import subprocess

import pytest
from running import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = ["--device", "cpu", "--set", "sweep.batch=1", "--set", "timing.warmup=1", "--set", "timing.steps=20"]
# A later flag wins.
SMALLER = {"conv": ["-n", "1", "-H", "8", "-W", "8", "-i", "1"], "data": ["--count", "4", "--size", "32"]}


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for block in blocks("sh")
    for line in block.replace("\\\n", " ").splitlines()
    if re.match(r"(build/bin/)?runner ", line)
]
EXPERIMENTS = [block for block in blocks("toml") if re.search(r"^\[?model\b", block, re.MULTILINE)]


@pytest.fixture(scope="module")
def folder(programs, tmp_path_factory):
    """Has the files that the manual's examples name."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "configs", folder / "configs")
    shutil.copytree(ROOT / "configs" / "python", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "configs" / "quick.toml", folder / "exp.toml")
    (folder / "log.txt").write_text("MIOpenDriver conv -n 2 -c 3 -k 4\n")
    first = [programs / "runner", "configs/quick.toml", *BRIEF, "--set", "precision=f32", "--set", "model.hidden=8"]
    subprocess.run([*first, "--out", "results/before"], cwd=folder, check=True, capture_output=True)
    shutil.copytree(folder / "results" / "before", folder / "results" / "after")
    return folder


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_a_command(programs, folder, words):
    smaller = ["--dry-run"] if words[0].endswith(".toml") else SMALLER.get(words[0][:4], [])
    done = subprocess.run([programs / "runner", *words, *smaller], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0 or (done.returncode == 1 and "too noisy" in done.stderr), done.stderr


@pytest.mark.parametrize("text", EXPERIMENTS, ids=lambda text: " ".join(text.split())[:50])
def test_an_experiment(programs, folder, text):
    (folder / "example.toml").write_text(text)
    done = subprocess.run(
        [programs / "runner", "example.toml", "--dry-run"], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout != "") == (0, True), done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
