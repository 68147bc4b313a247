"""Tables shaped like those of the H2O database benchmark. No query follows their partitioning."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .workload import Table, Workload

ROWS = 10_000_000
FEW, MANY = 100, 100_000
# The rows of the tables that `facts` is joined to.
SMALL, MEDIUM = 10, 10_000
HASHED = "WITH (partition_by = hash(n, 12))"


def _names(numbers: NDArray[np.int64], digits: int) -> pa.Array:
    padded = pc.utf8_lpad(pa.array(numbers).cast(pa.string()), digits, "0")
    return pc.binary_join_element_wise("id", padded, "")


def _amounts(random: np.random.Generator, rows: int) -> NDArray[np.float64]:
    return random.uniform(0, 100, rows).round(6)


def groups() -> pa.Table:
    random = np.random.default_rng(1)

    def keys(count: int) -> NDArray[np.int64]:
        return random.integers(1, count + 1, ROWS)

    texts = {"id1": _names(keys(FEW), 3), "id2": _names(keys(FEW), 3), "id3": _names(keys(MANY), 10)}
    counts = {"id4": FEW, "id5": FEW, "id6": MANY, "v1": 5, "v2": 15}
    numbers = {name: keys(count).astype(np.int32) for name, count in counts.items()}
    return pa.table({"n": np.arange(ROWS)} | texts | numbers | {"v3": _amounts(random, ROWS)})


def facts() -> pa.Table:
    """A tenth of each key's values has no partner."""
    random = np.random.default_rng(2)
    small, medium = (random.integers(0, count, ROWS) for count in (SMALL, MEDIUM))
    keys = {"small_id": small, "medium_id": medium, "equal_id": random.permutation(ROWS)}
    rest = {"medium_name": _names(medium, 6), "v1": _amounts(random, ROWS)}
    return pa.table({"n": np.arange(ROWS)} | keys | rest)


def partners(rows: int) -> pa.Table:
    random = np.random.default_rng(rows)
    ids = random.permutation(rows) + rows // 10
    return pa.table({"n": np.arange(rows), "id": ids, "name": _names(ids, 6), "v2": _amounts(random, rows)})


H2O = Workload(
    "h2o",
    {
        "samples": Table(groups, HASHED, "n"),
        "facts": Table(facts, HASHED, "n"),
        "small": Table(partial(partners, SMALL), HASHED, "n"),
        "medium": Table(partial(partners, MEDIUM), HASHED, "n"),
        "equal": Table(partial(partners, ROWS), HASHED, "n"),
    },
)
