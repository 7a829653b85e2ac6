"""The page of figures. The benchmark `name` writes what lies between `<!-- name -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "figures.md"
BLOCK = re.compile(r"^<!-- (?!end )(\w+) -->\n(.*?)^<!-- end -->$", re.MULTILINE | re.DOTALL)


class Unavailable(Exception):
    """This machine cannot measure a block, which then stays as it is."""


def blocks(page: str) -> dict[str, str]:
    return {name: body.strip() for name, body in BLOCK.findall(page)}


def with_block(page: str, name: str, body: str) -> str:
    (found,) = (each for each in BLOCK.finditer(page) if each[1] == name)
    return f"{page[: found.start(2)]}\n{body}\n\n{page[found.end(2) :]}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column holds names, and the others numbers."""
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    assert all(len(line) == len(header) for line in lines), lines
    return "\n".join("|" + "".join(f" {cell} |" if cell != "" else " |" for cell in line) for line in lines)


def figure(value: float | None) -> str:
    """To three significant digits, or all of a larger number's."""
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def headlines(page: str) -> dict[str, float]:
    """The rows whose name and ratio are in bold."""
    rows = re.findall(r"^\| \*\*(.+?)\*\* \|.*\| \*\*([\d.]+)\*\* \|", page, re.MULTILINE)
    return {name: float(ratio) for name, ratio in rows}
