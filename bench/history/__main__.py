"""Measure backups, restores and the disk that history takes, and print the figures as one table.

The cases take about ten minutes on two cores. They need micromamba, and a machine that does nothing else.
The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

from ..command import run
from . import backups, disk

if __name__ == "__main__":
    run("history", __doc__, {"backup": backups.speed, "lookups": backups.lookups, "disk": disk.small_commits})
