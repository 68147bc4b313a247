"""With no step of the user's, small segments are merged and old rows go."""

import pytest

from support import WORKERS
from support.manifests import table
from support.waiting import until_equal

AGES = "SELECT age FROM aging"


@pytest.mark.long
def test_compaction_and_retention(shared_pool):
    aging = table("aging", {"day": "DATE", "age": "BIGINT"}, retention={"column": "day", "days": 400})
    shared_pool.create_tables(aging)
    before = {file.name for worker in WORKERS for file in shared_pool.segments(worker)}
    ages = [*range(16), 500]
    insert = "INSERT INTO aging SELECT CAST(now() - INTERVAL '{0} days' AS DATE), {0};"
    shared_pool.dorsal.sql("".join(map(insert.format, ages)))

    def segments() -> int:
        return len({file.name for worker in WORKERS for file in shared_pool.segments(worker)} - before)

    until_equal("the rows kept", lambda: shared_pool.dorsal.sql(AGES), [(age,) for age in ages[:-1]])
    until_equal("the segments", segments, 1)
    assert shared_pool.dorsal.sql(AGES) == [(age,) for age in ages[:-1]]
