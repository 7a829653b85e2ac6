import os
import shutil
import subprocess
import sys

import figures
import page
import pytest

TEXT = page.PAGE.read_text("utf-8")


def test_the_command_writes_every_table_on_the_page():
    blocks = page.blocks(TEXT)
    assert blocks.keys() == figures.MODULES.keys()
    assert [name for name, body in blocks.items() if not body.startswith("|")] == []
    assert "|" not in page.BLOCK.sub("", TEXT)


@pytest.mark.parametrize("name", figures.MODULES)
def test_a_block_changes_alone(name):
    body = r"| \1 | 3×3 |"
    changed = page.with_block(TEXT, name, body)
    assert page.blocks(changed) == page.blocks(TEXT) | {name: body}
    assert page.with_block(changed, name, page.blocks(TEXT)[name]) == TEXT


def test_the_plot_shows_the_pages_ratios():
    picture, ratios = page.PAGE.with_name("speed.svg").read_text("utf-8"), page.headlines(TEXT)
    assert picture.count("×</text>") == len(ratios) >= 5
    for name, ratio in ratios.items():
        assert f">{name}<" in picture
        assert f">{ratio:.2f}×<" in picture


@pytest.mark.parametrize(
    ("value", "text"), [(0.031, "0.0310"), (9.996, "10.0"), (99.94, "99.9"), (99.96, "100"), (20216.4, "20,216")]
)
def test_digits(value, text):
    assert page.figure(value) == text


def test_without_a_card_its_tables_stay_as_they_are(programs, tmp_path):
    copy = shutil.copy(page.PAGE, tmp_path)
    shutil.copy(page.PAGE.with_name("speed.svg"), tmp_path)
    command = [sys.executable, figures.__file__, programs / "runner", "--page", copy, "--only", *figures.ON_GPU]
    said = subprocess.check_output(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, text=True)
    assert said.splitlines() == [f"{name}: not measured: needs a GPU" for name in figures.ON_GPU]
    assert (tmp_path / page.PAGE.name).read_text("utf-8") == TEXT
