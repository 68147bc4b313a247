"""The disk that a live feed takes, with the default history and with none."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..manifests import resource
from ..queries.setting import Setting
from ..report import Figure, require
from ..server import serve

COMMITS, ROWS = 10_000, 100
COLUMNS = [
    {"name": "id", "type": "BIGINT"},
    {"name": "symbol", "type": "VARCHAR"},
    {"name": "price", "type": "DOUBLE"},
]
VALUES = "value, 'S' || (value % 50), round(100 * random(), 2)"
# For each feed, how many of a commit's rows correct earlier ones.
FEEDS = {"appends": 0, "commits that correct a tenth of their rows": ROWS // 10}


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def feed(setting: Setting, corrected: int, history: dict[str, str]) -> tuple[int, int]:
    """Return the bytes of the whole data folder, and of its segments, once compaction has rested."""
    key = {"key": {"columns": ["id"]}} if corrected else {}
    table = resource("PartitionTable", "ticks", columns=COLUMNS, sortBy=["id"], **key, **history)
    with tempfile.TemporaryDirectory(dir=setting.folder) as folder:
        with serve(setting.programs / "dorsal", Path(folder), table) as server, server.connect() as query:
            for first in range(0, COMMITS * (ROWS - corrected), ROWS - corrected):
                query(f"INSERT INTO ticks SELECT {VALUES} FROM range({first}, {first + ROWS})")
            server.until_quiet()
            expected = [{"n": COMMITS * (ROWS - corrected) + corrected}]
            require(server.rows("SELECT count(*) AS n FROM ticks") == expected, "rows are missing")
        return size(Path(folder)), size(Path(folder, "segments"))


def small_commits(setting: Setting) -> Iterator[Figure]:
    with ThreadPoolExecutor(2 * len(FEEDS)) as threads:
        runs = {
            what: [threads.submit(feed, setting, corrected, history) for history in [{}, {"history": "0s"}]]
            for what, corrected in FEEDS.items()
        }
    for what, (kept, bare) in runs.items():
        for part, ours, least in zip(
            ["The data folder", "Its segments"], kept.result(), bare.result(), strict=True
        ):
            measured = f"{ours / least:.2f}: {ours / 2**20:.1f} MiB against {least / 2**20:.1f} MiB"
            yield Figure(
                f"{part} after {COMMITS:,} {what}, of that without history", measured, "2", ours <= 2 * least
            )
