"""Measure window joins, markouts, pivots, moving medians and logistic regression, and check every answer.

All cases together take about ten minutes on two cores, and need a machine that does nothing else.
The case logistic needs Java. The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

from ..command import run
from . import logistic, sql

CASES = {
    "window": sql.window_join,
    "markouts": sql.markouts,
    "pivot": sql.pivot,
    "median": sql.moving_median,
    "logistic": logistic.ten_rounds,
}

if __name__ == "__main__":
    run("research", __doc__, CASES)
