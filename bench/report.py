"""Figures, and the table that shows them."""

import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn, TypeVar

STARTED = time.monotonic()

T = TypeVar("T")


class Invalid(Exception):
    """An answer was wrong, or the conditions of a measurement did not hold."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)


@dataclass(frozen=True)
class Figure:
    case: str
    measured: str
    target: str = ""
    met: bool | None = None


def note(text: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {text}", file=sys.stderr, flush=True)


def measure(cases: Mapping[str, Callable[[T], Iterable[Figure]]], setting: T) -> list[Figure]:
    """Run each case. One that breaks off counts as missed, and the others still run."""
    figures = []
    for name, case in cases.items():
        note(f"case {name}")
        try:
            for figure in case(setting):
                note(f"  {figure.case}: {figure.measured}")
                figures.append(figure)
        except Exception:
            traceback.print_exc()
            figures.append(Figure(f"Case `{name}`", "broke off; see the error above", met=False))
    return figures


def finish(setting: str, figures: list[Figure]) -> NoReturn:
    """Print the figures as Markdown, and exit with whether all met their targets."""
    print(f"\n{setting}\n\n| Case | Measured | Target | Met |\n|---|---|---|---|")
    for figure in figures:
        met = {True: "yes", False: "NO", None: ""}[figure.met]
        print(f"| {figure.case} | {figure.measured} | {figure.target} | {met} |")
    sys.exit(1 if any(figure.met is False for figure in figures) else 0)
