"""A table shaped like the Time Series Benchmark Suite's cpu-only case: a day of ten metrics by host."""

import numpy as np
import pyarrow as pa

from .workload import Table, Workload

HOSTS, STEP_SECONDS = 1000, 10
STEPS = 86_400 // STEP_SECONDS
METRICS = ["user", "system", "idle", "nice", "iowait", "irq", "softirq", "steal", "guest", "guest_nice"]


def cpu() -> pa.Table:
    """Each metric is a random walk that turns back at 0 and at 100."""
    random = np.random.default_rng(3)
    hosts = sorted(f"host_{number}" for number in range(HOSTS))
    times = np.datetime64("2024-03-01", "ns") + np.arange(STEPS) * np.timedelta64(STEP_SECONDS, "s")
    columns = {"hostname": pa.array(hosts).take(np.arange(HOSTS).repeat(STEPS)), "ts": np.tile(times, HOSTS)}
    for metric in METRICS:
        walks = random.uniform(0, 200, (HOSTS, 1)) + random.normal(size=(HOSTS, STEPS)).cumsum(axis=1)
        columns[f"usage_{metric}"] = np.abs(walks % 200 - 100).round().ravel()
    return pa.table(columns)


OPTIONS = "WITH (partition_by = [day(ts), hash(hostname, 12)], sort_by = [hostname, ts])"
TSBS = Workload("tsbs", {"cpu": Table(cpu, OPTIONS, "hostname, ts")})
