"""The case cluster, as it runs inside the test cluster."""

import json
import statistics
import time

from support import streams
from support.flight import Application
from support.namespace import Namespace, temporary_namespace

APPENDS, KILLS = 300, 20


def latencies_ms(pool: Namespace) -> list[float]:
    """Each append closes the window of the one before. A client asks for its bars until it has them."""
    streams.start(pool, streams.stream("0s"))
    # The Service lags behind its pods.
    time.sleep(5)
    application, waits = Application(pool), []
    application.sql(streams.append(0, 100))
    for second in range(APPENDS):
        time.sleep(0.05)
        application.sql(streams.append((second + 1) * 1000, 100))
        acknowledged = time.perf_counter()
        while application.sql(f"SELECT count(*) FROM bars WHERE start = to_timestamp_seconds({second})") != [
            (10,)
        ]:
            time.sleep(0.002)
        waits.append((time.perf_counter() - acknowledged) * 1000)
    application.disconnect()
    return waits


def main() -> None:
    with temporary_namespace() as pool:
        waits = latencies_ms(pool)
    with temporary_namespace() as pool:
        streams.start(pool, streams.stream("2s"))
        with streams.ticking(pool, 0.02):
            for _ in range(KILLS):
                streams.kill_coordinator(pool)
        progress = streams.progress_of(pool)
    found = {
        "median": statistics.median(waits),
        "p99": statistics.quantiles(waits, n=100)[-1],
        "appends": APPENDS,
    }
    print(json.dumps(found | {"kills": KILLS, "bars": progress["writtenRows"], "rows": progress["readRows"]}))


if __name__ == "__main__":
    main()
