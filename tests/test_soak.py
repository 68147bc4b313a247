"""Numbered writes, corrections and checking readers, for half an hour of random faults.

SOAK_SEED repeats a run's order of faults, and SOAK_MINUTES sets its length.
"""

import os
import random
import re
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from support import WORKERS, corrections, lab, ledger
from support.flight import Application
from support.rollout import is_up
from support.traffic import Traffic, running
from support.waiting import until

SEED = int(os.environ.get("SOAK_SEED") or random.randrange(10**6))
SECONDS = float(os.environ.get("SOAK_MINUTES", 30)) * 60
WRITERS, WRITES_PER_SECOND = 8, 16


@contextmanager
def killed(pool, pod):
    lab.kill(pod)
    yield


@contextmanager
def deleted(pool, pod):
    pool.delete_pod(pod["metadata"]["name"])
    yield


FAULTS = {
    "processes killed": killed,
    "pods deleted": deleted,
    "processes frozen": lambda pool, pod: lab.frozen(pod),
    "nodes crashed": lambda pool, pod: lab.crashed(lab.node_of(pod)),
    "nodes cut off": lambda pool, pod: lab.cut(lab.node_of(pod)),
}


@pytest.mark.soak
def test_no_acknowledged_write_is_lost_or_doubled(pool):
    print(f"\nSOAK_SEED={SEED}")
    dice, faults = random.Random(SEED), Counter()
    # Short enough that the longer faults also start a repair, and then take it back.
    pool.edit_pool(repairAfterSeconds=20)
    pool.create_tables(ledger.TABLE, corrections.TABLE)
    corrected = corrections.Corrections(Application(pool, timeout_seconds=8))
    flow, start = Traffic(Application(pool, timeout_seconds=8)), time.monotonic()
    with running(flow, WRITERS, pause_seconds=WRITERS / WRITES_PER_SECOND), running(corrected, 2, 1):
        while time.monotonic() < start + SECONDS:
            time.sleep(dice.uniform(5, 25))
            fault, worker = dice.choice(list(FAULTS)), dice.choice(WORKERS)
            pod = until("a pod to break", lambda w=worker: pool.get("pod", w), is_running)
            # Faults do not wait for the pool to heal, so two workers can be down at once.
            up = {other["metadata"]["name"] for other in pool.items("pods") if is_up(other)}
            down = sorted(set(WORKERS) - up - {worker})
            counts = dict(flow.counts, errors=len(flow.failures))
            print(f"{time.monotonic() - start:5.0f} s  {fault}: {worker}  {counts}  also down: {down}")
            with FAULTS[fault](pool, pod):
                time.sleep(dice.uniform(1, 30))
            faults[fault] += 1
        flow.until_flowing()
    seconds = time.monotonic() - start
    pool.until_healed()
    flow.check(pool.dorsal)
    reads = corrected.counts["reads"]
    until("the corrections to be checked", corrected.read, lambda _: corrected.counts["reads"] > reads)

    print(f"{seconds:.0f} s, {flow.counts['writes'] / seconds:.1f} acknowledged writes a second")
    print(dict(faults), dict(flow.counts), dict(corrected.counts), sep="\n")
    for calls, errors in [("writes or deletes", flow.failures), ("reads", flow.failed_reads)]:
        print(f"{len(errors)} {calls} got an error")
        for error, count in Counter(re.sub(r"\d+", "N", error) for error in errors).most_common():
            print(f"{count:7}  {error}")


def is_running(pod: dict) -> bool:
    containers = pod.get("status", {}).get("containerStatuses", [])
    return any("running" in container["state"] for container in containers)
