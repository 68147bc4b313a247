"""Writers and checking readers that go on while a test breaks the pool."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from adbc_driver_flightsql import dbapi

from support import ledger
from support.client import Client
from support.commands import CommandFailed
from support.flight import Application
from support.ledger import Ledger, State
from support.namespace import Namespace
from support.waiting import until

ERRORS = (CommandFailed, dbapi.Error, OSError)
DELETE_ONE_IN = 5
# Most reads check only the latest writes, so that they stay quick in a long run.
RECENT = 300
READ_ALL_ONE_IN = 30


class Traffic:
    def __init__(self, client: Client | Application) -> None:
        self.client, self.ledger = client, Ledger()
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self.failed_reads: list[str] = []

    def _change(self, n: int, sql: str, done: State, not_done: State) -> bool:
        self.ledger.states[n] = State.UNKNOWN
        try:
            self.client.sql(sql)
        except ERRORS as error:
            self.failures.append(str(error))
            if "must be stored on" in str(error) and "may or may not" not in str(error):
                self.ledger.states[n] = not_done
            return False
        self.ledger.states[n] = done
        return True

    def write(self) -> None:
        n = self.ledger.next_number()
        if self._change(n, ledger.insert(n), State.PRESENT, State.REFUSED):
            self.counts["writes"] += 1
        old = n - 2 * DELETE_ONE_IN
        if old >= 0 and old % DELETE_ONE_IN == 0 and self.ledger.states[old] is State.PRESENT:
            self.counts["deletes"] += self._change(old, ledger.delete(old), State.DELETED, State.PRESENT)

    def read(self) -> None:
        reads_all = self.counts["reads"] % READ_ALL_ONE_IN == 0
        try:
            self.check(self.client, 0 if reads_all else max(0, len(self.ledger.states) - RECENT))
        except ERRORS as error:
            self.failed_reads.append(str(error))
        else:
            self.counts["reads"] += 1

    def check(self, client: Client | Application, since: int = 0) -> None:
        before = self.ledger.states.copy()
        self.ledger.check(before, since, client.sql(ledger.count(since)))

    def until_flowing(self) -> None:
        """Return once some more writes have been acknowledged, and some more answers checked."""
        before = self.counts.copy()
        more = Counter(writes=3, reads=2)
        until("writes and reads to succeed", self.errors, lambda _: self.counts - before >= more)

    def errors(self) -> list[str]:
        """Return the latest of each kind."""
        return self.failures[-1:] + self.failed_reads[-1:]


class Steps(Protocol):
    client: Client | Application

    def write(self) -> None: ...

    def read(self) -> None: ...


S = TypeVar("S", bound=Steps)


@contextmanager
def running(traffic: S, writers: int = 1, pause_seconds: float = 0.3) -> Iterator[S]:
    """The exit raises the first wrong answer, if there was one."""
    stop = threading.Event()

    def repeat(step: Callable[[], None], pause: float) -> None:
        due = time.monotonic()
        try:
            while not stop.wait(max(0, due - time.monotonic())):
                due = time.monotonic() + pause
                step()
        finally:
            if isinstance(traffic.client, Application):
                traffic.client.disconnect()

    with ThreadPoolExecutor(writers + 1) as threads:
        loops = [threads.submit(repeat, traffic.write, pause_seconds) for _ in range(writers)]
        loops.append(threads.submit(repeat, traffic.read, 0.5))
        try:
            yield traffic
        finally:
            stop.set()
            for loop in loops:
                loop.result()


@contextmanager
def traffic(pool: Namespace, client: Client | Application | None = None) -> Iterator[Traffic]:
    """Write and read, by default through the Service. The exit checks that the pool has healed, whole."""
    pool.create_tables(ledger.TABLE)
    with running(Traffic(client or Application(pool, timeout_seconds=15))) as flow:
        flow.until_flowing()
        yield flow
        flow.until_flowing()
    pool.until_healed()
    flow.check(pool.dorsal)
