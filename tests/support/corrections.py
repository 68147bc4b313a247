"""Keyed writes, updates and merges that go on while a test breaks the pool."""

import random
import threading
from collections import Counter

from support.flight import Application
from support.manifests import table
from support.traffic import ERRORS

REGISTERS, COUNTER = 8, -1
TABLE = table(
    "registers",
    {"k": "BIGINT", "v": "BIGINT"},
    partitionBy=[{"column": "k", "type": "Hash", "buckets": 4}],
    key={"columns": ["k"]},
)
SET = [
    "INSERT INTO registers VALUES ({k}, -1), ({k}, {v})",
    "UPDATE registers SET v = {v} WHERE k = {k}",
    "MERGE INTO registers USING (SELECT {k} AS id) s ON k = id WHEN MATCHED THEN UPDATE SET v = {v}",
]


class Corrections:
    """Has the steps that `traffic.running` repeats. Each value is written once, and higher ones later."""

    def __init__(self, client: Application) -> None:
        self.client, self.lock = client, threading.Lock()
        self.counts: Counter[str] = Counter()
        self.last_value = 0
        # For each register, the last acknowledged value, and those whose writes got no answer.
        self.known = dict.fromkeys(range(REGISTERS), 0)
        self.unanswered: dict[int, set[int]] = {k: set() for k in self.known}
        self.free = set(self.known)
        client.sql(f"INSERT INTO registers SELECT value, 0 FROM range({COUNTER}, {REGISTERS})")

    def _succeeds(self, sql: str) -> bool:
        try:
            self.client.sql(sql)
        except ERRORS:
            return False
        return True

    def write(self) -> None:
        """Set a register that no other thread is setting, and then raise the counter that all share."""
        with self.lock:
            k = random.choice(sorted(self.free))
            self.free.remove(k)
            self.last_value = v = self.last_value + 1
            self.unanswered[k].add(v)
        is_set = self._succeeds(random.choice(SET).format(k=k, v=v))
        with self.lock:
            if is_set:
                self.known[k] = v
                self.unanswered[k].remove(v)
            self.free.add(k)
            self.counts.update({"registers set": is_set, "increments sent": 1})
        is_raised = self._succeeds(f"UPDATE registers SET v = v + 1 WHERE k = {COUNTER}")
        with self.lock:
            self.counts["increments"] += is_raised

    def read(self) -> None:
        with self.lock:
            known, least = self.known.copy(), self.counts["increments"]
            unanswered = {k: values.copy() for k, values in self.unanswered.items()}
            last_value = self.last_value
        try:
            (_, counter), *rows = self.client.sql("SELECT k, v FROM registers ORDER BY k")
        except ERRORS:
            return
        assert least <= counter <= self.counts["increments sent"]
        assert [k for k, _ in rows] == list(known)
        for k, v in rows:
            assert v == known[k] or v in unanswered[k] or v > last_value, (k, v, known[k])
        self.counts["reads"] += 1
