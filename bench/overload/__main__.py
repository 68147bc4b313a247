"""Run careless and very large statements on one `dorsal serve` with 512 MiB, and print the figures.

The cases take about twenty minutes on two cores, most of it in `tenfold`, and need a machine that does
nothing else. The exit status is 1 if a figure misses its target or a case cannot be measured.
"""

from ..command import run
from . import careless, large

CASES = {
    "careless": careless.lookups,
    "wide": careless.wide,
    "large": large.beside_duckdb,
    "tenfold": large.tenfold,
}

if __name__ == "__main__":
    run("overload", __doc__, CASES)
