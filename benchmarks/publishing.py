"""Prints a benchmark's table, and with --publish stores it in `measurements/` and writes it into the manual.

A table stands in a page between `<!-- table: NAME -->` and `<!-- end -->`.
"""

import argparse
import csv
import re
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).parents[1]
MEASUREMENTS = ROOT / "benchmarks" / "measurements"
#: Cells by their column's heading.
Row = dict[str, object]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--publish", action="store_true", help="store the results, and write them into the manual")
    return parser


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def rewrite_pages(change: Callable[[str], str]) -> None:
    for page in pages():
        page.write_text(change(page.read_text(encoding="utf-8")), encoding="utf-8")


def markdown(rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def listed(values: Iterable[float], form: str) -> str:
    return "; ".join(f"{value:{form}}" for value in values)


def spanned(values: Iterable[float], form: str) -> str:
    """The least and the greatest value, or one of them if they read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:{form}}" for value in (ordered[0], ordered[-1])))


def stored(name: str) -> list[list[str]]:
    with (MEASUREMENTS / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def filled(page: str, name: str) -> str:
    table = re.compile(f"(<!-- table: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    return table.sub(lambda match: f"{match[1]}\n{markdown(stored(name))}\n{match[2]}", page)


def report(name: str, rows: Iterable[Row], publish: bool, keys: int = 1) -> None:
    """A published row replaces the stored one whose first ``keys`` cells are the same, so a part can be run alone."""
    rows = list(rows)
    headings, cells = list(rows[0]), [[str(cell) for cell in row.values()] for row in rows]
    print(markdown([headings, *cells]), flush=True)
    if not publish:
        return
    path = MEASUREMENTS / f"{name}.csv"
    earlier = stored(name) if path.exists() else [headings]
    merged = {tuple(row[:keys]): row for row in (earlier[1:] if earlier[0] == headings else []) + cells}
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([headings, *merged.values()])
    rewrite_pages(lambda page: filled(page, name))
