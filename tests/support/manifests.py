"""Builds manifests, and has the small table that most tests use."""

import textwrap


def resource(kind: str, name: str, **spec: object) -> dict:
    return {"apiVersion": "dorsal.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def core(kind: str, name: str, **fields: object) -> dict:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def storage_class(name: str) -> dict:
    """Return one that the lab provisions."""
    kind = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    return kind | {"provisioner": "lab/local", "volumeBindingMode": "WaitForFirstConsumer"}


def load(name: str, into: str, source: str, *paths: str, **options: object) -> dict:
    return resource("Job", name, load={"table": into, "source": source, "paths": paths, **options})


def job(name: str, sql: str, **spec: object) -> dict:
    return resource("Job", name, sql=sql, **spec)


COUNT_ROWS = "def map(table): return table.num_rows\ndef reduce(a, b): return a + b"


def map_reduce(name: str, python: str, source: str = "SELECT n FROM numbers", **fields: object) -> dict:
    """`keepTogether`, `maxIterations`, `into` and `replace` go to the mapReduce,"
    " and other fields to the Job."""
    names = ["keepTogether", "maxIterations", "into", "replace"]
    own = {field: fields.pop(field) for field in names if field in fields}
    work = {"source": source, "python": textwrap.dedent(python).lstrip("\n")} | own
    return resource("Job", name, mapReduce=work, **fields)


def python_function(signature: str, python: str, kind: str = "") -> str:
    return f"CREATE TEMPORARY {kind} FUNCTION {signature} LANGUAGE PYTHON AS $${python}$$;"


def table(name: str, columns: dict[str, str], **spec: object) -> dict:
    listed = [{"name": column, "type": type_} for column, type_ in columns.items()]
    return resource("PartitionTable", name, columns=listed, **spec)


PARTITIONS = 12


def numbers(name: str = "numbers") -> dict:
    levels = [{"column": "n", "type": "Hash", "buckets": PARTITIONS}]
    return table(name, {"n": "BIGINT"}, partitionBy=levels)


def insert(into: str, values: range) -> str:
    return f"INSERT INTO {into} SELECT value FROM generate_series({values[0]}, {values[-1]})"


def summary(of: str) -> str:
    """Return a query whose answer changes if any row is lost or repeated."""
    return f"SELECT count(*) AS total, count(DISTINCT n) AS different, sum(n) AS added FROM {of}"


def summary_of(values: range) -> list[tuple]:
    return [(len(values), len(values), sum(values) if values else None)]


ENDLESS = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000000)"
# It is as good as endless, and has subtasks.
SLOW = "SELECT sum(a.n * b.n % (c.n + d.n)) FROM numbers a, numbers b, numbers c, numbers d"
NUMBERS = range(1, 1001)
SUMMARY = summary("numbers")
ANSWER = summary_of(NUMBERS)
