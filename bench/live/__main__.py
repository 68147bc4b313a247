"""Measure writes to live tables, check every answer, and print the figures as one table.

All cases together take about ten minutes on two cores, and need a machine that does nothing else.
The case small needs Debian's postgresql, and the case cluster needs root. The exit status is 1 if a
figure misses its target or a case cannot be measured.
"""

from ..command import run
from . import keyed, small

CASES = {"small": small.embedded, "cluster": small.cluster, "ingest": keyed.ingest, "queries": keyed.queries}

if __name__ == "__main__":
    run("live", __doc__, CASES)
