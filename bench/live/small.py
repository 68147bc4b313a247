"""Small writes from many clients."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..loading.workload import TABLE
from ..queries.setting import Setting
from ..report import Figure
from ..server import serve
from .postgres import postgres
from .writers import COUNT, Send, measure, updates

CLIENTS, SECONDS = 32, 20
FIGURES = "{rate:,.0f} a second; median {median:.0f} ms, p99 {p99:.0f} ms"


def _dorsal(setting: Setting) -> dict[str, float]:
    setting.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=setting.folder) as folder,
        serve(setting.programs / "dorsal", Path(folder), TABLE) as server,
    ):
        return measure(
            lambda: updates(server.adbc()), lambda: tuple(server.rows(COUNT)[0].values()), CLIENTS, SECONDS
        )


def _postgres() -> dict[str, float]:
    with postgres() as connect, connect() as reader:

        @contextmanager
        def client() -> Iterator[Send]:
            with connect() as db:
                yield lambda sql: db.execute(sql.encode(), prepare=False)

        return measure(client, lambda: reader.execute(COUNT).fetchall()[0], CLIENTS, SECONDS)


def embedded(setting: Setting) -> Iterator[Figure]:
    ours, theirs = _dorsal(setting), _postgres()
    ratio = ours["rate"] / theirs["rate"]
    measured = f"{ratio:.2f}: {FIGURES.format(**ours)}; against {FIGURES.format(**theirs)}"
    yield Figure(f"{CLIENTS} clients, of PostgreSQL's rate", measured, "0.5", ratio >= 0.5)


def cluster(setting: Setting) -> Iterator[Figure]:
    found = setting.in_cluster("bench.live.cluster")
    yield Figure(
        "64 clients on the cluster",
        f"{FIGURES.format(**found)}; {found['swaps']:.1f} swaps of the head a second",
        "400 a second, with a p99 under 500 ms",
        found["rate"] >= 400 and found["p99"] < 500,
    )
