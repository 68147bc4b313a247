"""Generated statements give DuckDB's answers, however their tables are partitioned.

`DORSAL_SEEDS=100..200` runs other seeds.
"""

import os
from decimal import Decimal

import pyarrow as pa
import pytest

from judge.answers import rows_of
from judge.engines import Dorsal, Refusal, embedded
from judge.sql import Sql
from judge.statements import Statement
from judge.tables import generate_tables
from judge.trial import STATEMENTS_PER_SEED, Trial, parse_range
from judge.verdicts import Result, decide
from support import WORKERS, flight

SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 10))]
if chosen := os.environ.get("DORSAL_SEEDS"):
    SEEDS = parse_range(chosen)


def check(seed, tables, dorsal):
    trial = Trial(seed, tables, dorsal)
    cases = [trial.run(number) for number in range(STATEMENTS_PER_SEED)]
    if faults := [case for case in cases if case.verdict.is_fault]:
        numbers = [case.number for case in faults]
        pytest.fail(f"statements {numbers} fail, and the first shrinks to:\n{trial.shrunk(faults[0])}", False)
    assert sum(case.verdict.result == Result.AGREED for case in cases) >= 0.9 * len(cases)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("exchanges", [False, True], ids=["as_planned", "with_exchanges"])
def test_embedded_agrees_with_duckdb(seed, exchanges):
    tables = generate_tables(seed)
    with embedded(tables, exchanges) as dorsal:
        check(seed, tables, dorsal)


def test_a_pool_agrees_with_duckdb(namespace):
    # An even seed hashes the largest table, which spreads it over the workers.
    seed = 4
    tables = generate_tables(seed)
    namespace.create_tables(*(table.manifest() for table in tables))
    url = f"grpc+tls://{namespace.status('pod', WORKERS[0])['podIP']}:50051"
    token = namespace.dorsal("token").decode().strip()
    with flight.connect(url, token, flight.tls_options(namespace)) as connection:
        check(seed, tables, Dorsal(connection, tables))


def answer(*values, type_=None):
    return rows_of(pa.table({"v": pa.array(values, type_)}))


@pytest.mark.parametrize(
    ("traits", "dorsal", "duckdb", "result"),
    [
        ({}, answer(1, 2), answer(Decimal("2.0"), Decimal("1.0")), Result.AGREED),
        ({}, answer(0.1 + 0.2, float("nan")), answer(float("nan"), 0.3), Result.AGREED),
        ({"orders": True}, answer(1, 2), answer(2, 1), Result.WRONG),
        ({"orders": True}, answer(1), answer(1, 2), Result.WRONG),
        ({}, answer(1, 1, 2), answer(1, 2, 2), Result.WRONG),
        ({}, answer(1), answer(1, 1), Result.WRONG),
        ({}, answer(None), answer(0), Result.WRONG),
        ({}, answer(True), answer(1), Result.WRONG),
        ({}, answer(2.0**53), answer(2**53 + 1), Result.WRONG),
        ({}, answer(Decimal("0.6666666667")), answer(2 / 3), Result.WRONG),
        ({}, answer(0.0), answer(3.5e-15), Result.WRONG),
        ({}, answer(1, type_=pa.timestamp("ns")), answer(0, type_=pa.timestamp("ns")), Result.WRONG),
        ({}, Refusal("overflow"), answer(1), Result.REFUSED),
        ({"refusal": "overflow"}, Refusal("overflow of BIGINT"), answer(1), Result.EXCUSED),
        ({"refusal": "overflow"}, Refusal("overflow of Int64"), answer(1), Result.UNFIT),
        ({}, Refusal("a task panicked"), Refusal("division by zero"), Result.UNFIT),
    ],
)
def test_the_comparison_is_strict(traits, dorsal, duckdb, result):
    assert decide(Statement(Sql("", "", **traits)), dorsal, duckdb).result == result
