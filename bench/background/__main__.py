"""Measure streams, subscriptions and mapReduce, check every answer, and print the figures as one table.

All cases together take about ten minutes on two cores, and need a machine that does nothing else.
The case regression needs Java, and the case cluster needs root. The exit status is 1 if a figure
misses its target or a case cannot be measured.
"""

from ..command import run
from . import following, python, streams

CASES = {
    "backfill": streams.backfill,
    "correction": following.correction,
    "subscriber": following.subscriber,
    "many": following.many,
    "regression": python.regression,
    "lookups": python.lookups,
    "cluster": streams.on_the_cluster,
}

if __name__ == "__main__":
    run("background", __doc__, CASES)
