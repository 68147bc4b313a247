"""A worker that was away during a DELETE never brings the rows back."""

from support import WORKERS, lab
from support.flight import Application
from support.manifests import NUMBERS, SUMMARY, job, summary_of
from support.waiting import until

LEFT = summary_of(NUMBERS[1::2])


def test_its_stale_segments_are_never_read_and_then_go(pool):
    away, other = WORKERS[:2]
    pool.patch("ptable", "numbers", history="0s")
    pool.until_ready("ptable", "numbers")
    stale = pool.segments(away)
    with lab.cordoned(lab.node_of(pool.get("pod", away))):
        pool.delete_pod(away)
        pool.run_job(job("delete", "DELETE FROM numbers WHERE n IN (SELECT n FROM numbers WHERE n % 2 = 1)"))
        assert pool.dorsal.result("delete") == [(len(NUMBERS) // 2,)]
    pool.until_healed()

    # Now some partitions have no other copy than the one that was away.
    with lab.frozen(pool.get("pod", other)):
        through_it = Application(pool, away)
        assert through_it.sql(SUMMARY) == LEFT
        through_it.disconnect()
    until("the old segments to go", lambda: not any(path.exists() for path in stale))
