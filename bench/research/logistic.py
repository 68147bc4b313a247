"""Ten rounds of the example's logistic regression, against PySpark with the same functions."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..background.python import Fit, run_job, spark
from ..background.setting import example, trades
from ..manifests import resource
from ..queries.setting import Setting
from ..report import Figure, require
from ..server import CORES, serve

EXAMPLE = example("logistic-regression")[1]["spec"]["mapReduce"]
# Without `done`, all ten rounds run.
WORK = EXAMPLE | {"python": EXAMPLE["python"].partition("def done")[0]}


def _second_of_two(fit: Callable[[], Fit]) -> tuple[float, Fit]:
    fit()
    started = time.perf_counter()
    found = fit()
    return time.perf_counter() - started, found


def _in_spark(db: Any) -> Fit:
    python, rows = WORK["python"], db.sql(WORK["source"])

    def sums(fit: Fit, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        own: dict[str, Any] = {}
        exec(python, own)
        total = sum((own["map"](batch, fit) for batch in batches), np.zeros(5))
        yield pa.RecordBatch.from_pydict({"sums": [total]})

    code: dict[str, Any] = {}
    exec(python, code)
    fit: Fit = code["initial"]()
    for _ in range(WORK["maxIterations"]):
        parts = rows.mapInArrow(partial(sums, fit), "sums array<double>").collect()
        fit = code["final"](np.sum([part.sums for part in parts], axis=0), fit)
    return fit


def ten_rounds(setting: Setting) -> Iterator[Figure]:
    template = {"spec": {"mapReduce": WORK, "parallelism": CORES}}
    manifest = resource("ScheduledJob", "logistic", schedule="@yearly", suspend=True, jobTemplate=template)
    with trades(setting) as data, serve(setting.programs / "dorsal", data, manifest) as server:
        ours, fit = _second_of_two(partial(run_job, server, "logistic"))
    with spark(setting.ticks()) as db:
        theirs, right = _second_of_two(partial(_in_spark, db))
    require(
        all(np.isclose(fit[name], right[name], rtol=1e-9) for name in right), f"{fit} in place of {right}"
    )
    measured = f"{ours / theirs:.2f}: {ours:.1f} s against {theirs:.1f} s"
    yield Figure("Ten rounds of logistic regression, of PySpark's time", measured, "0.2", ours <= theirs / 5)
