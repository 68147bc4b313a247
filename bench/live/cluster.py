"""The part of the case cluster that runs inside the test cluster."""

import json
import time

from support.flight import Application
from support.namespace import temporary_namespace

from ..loading.workload import TABLE
from .writers import COUNT, measure, updates

CLIENTS, SECONDS = 64, 30


def main() -> None:
    with temporary_namespace() as pool:
        pool.create_tables(json.loads(TABLE))
        # The Service lags behind its pods.
        time.sleep(5)
        application = Application(pool)
        found = measure(
            lambda: updates(application.connect()), lambda: pool.dorsal.sql(COUNT)[0], CLIENTS, SECONDS
        )
        [(swaps,)] = pool.dorsal.sql(
            "SELECT max(sequence) / extract(epoch FROM max(commit_time) - min(commit_time)) "
            "FROM system.commits"
        )
    print(json.dumps(found | {"swaps": swaps}))


if __name__ == "__main__":
    main()
