"""Measure loads, check every answer, and print the figures as one table.

All cases together take about ten minutes on two cores, and need a machine that does nothing else.
The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

from ..command import run
from . import bulk, small

CASES = {"bulk": bulk.speed, "memory": bulk.memory, "compaction": small.compaction}

if __name__ == "__main__":
    run("loading", __doc__, CASES)
