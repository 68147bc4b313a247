"""The part of the traffic case that runs inside the test cluster. It loads the files that it is given."""

import json
import re
import sys

from support import ROOT, WORKERS
from support.metrics import metric
from support.namespace import temporary_namespace


def main() -> None:
    vwap = (ROOT / "bench/ticks/queries/vwap_by_symbol.sql").read_text()
    with temporary_namespace() as pool:
        pool.kubectl("apply", "-f", ROOT / "bench/ticks/tables.yaml")
        pool.until_ready("dpool", "default")
        pool.until_ready("ptable", "trades")
        pool.dorsal("load", "trades", *sys.argv[1:])
        pods = [pool.get("pod", name) for name in WORKERS]

        def sent() -> float:
            return sum(metric(pod, "dorsal_peer_bytes_total", purpose="Subtasks") for pod in pods)

        before, rows = sent(), pool.dorsal.sql(vwap)
        during, plan = sent() - before, pool.dorsal.sql(f"EXPLAIN ANALYZE {vwap}")[1][1]
    scanned = sum(map(int, re.findall(r"bytes_scanned=(\d+)", plan)))
    print(json.dumps({"rows": rows, "sent": during, "scanned": scanned}))


if __name__ == "__main__":
    main()
