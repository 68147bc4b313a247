"""Measure Flight SQL through the ADBC driver, check every answer, and print the figures as one table.

All cases together take about five minutes on two cores, and need a machine that does nothing else.
The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

from ..command import run
from . import calls, transfer

CASES = {"latency": calls.latency, "transfer": transfer.transfer, "crowd": calls.crowd}

if __name__ == "__main__":
    run("clients", __doc__, CASES)
