"""Files from other programs load to the rows that DuckDB reads in them, and a damaged one is refused.

Set DORSAL_VENDOR_FILES to a folder with real files of these names to use them in place of made-up ones.
"""

import os
import struct
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.answers import assert_same
from support.client import DORSAL, serving
from support.commands import CommandFailed, run

BARS = "ts,open,high,low,close,volume"
FILES = {
    "machine_temperature": ("timestamp,value\n" + "2013-12-02 21:15:00,74.93588199999998\n" * 2, [], "*", ""),
    "bitstamp_ticks": (
        "1315922016,5.800000000000,1.000000000000\n" * 2,
        ["--no-header", "--columns=ts,price,amount", "--timestamp-format=%s"],
        "make_timestamp(ts * 1000000) AS ts, price, amount",
        ", header = false, names = ['ts', 'price', 'amount']",
    ),
    "spy_minute_bars": (
        "20110103 090100;126.35;126.39;126.35;126.39;1579\n",
        ["--no-header", f"--columns={BARS}"],
        "*",
        f", header = false, names = {BARS.split(',')}, timestampformat = '%Y%m%d %H%M%S'",
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_every_row_agrees_with_duckdb(name, tmp_path):
    sample, options, columns, their_options = FILES[name]
    (tmp_path / f"{name}.csv").write_text(sample)
    file = Path(os.environ.get("DORSAL_VENDOR_FILES", tmp_path)) / f"{name}.csv"
    (tmp_path / "table.yaml").write_bytes(run(DORSAL, "schema", file, *options))
    query = f"SELECT {columns} FROM read_csv($file{their_options}) ORDER BY ALL"
    expected = duckdb.sql(query, params={"file": str(file)}).to_arrow_table()
    with serving(tmp_path, tmp_path / "table.yaml") as server:
        server.dorsal("load", name, file, *options)
        order = ", ".join(str(at + 1) for at in range(expected.num_columns))
        assert_same(server.dorsal.table("sql", f"SELECT * FROM {name} ORDER BY {order}"), expected)


def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path):
    file, amount = tmp_path / "fills.parquet", 1_234_567
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"amount": [amount]}), file, write_page_checksum=True, **plain)
    (tmp_path / "table.yaml").write_bytes(run(DORSAL, "schema", file))
    with serving(tmp_path, tmp_path / "table.yaml") as server:
        server.dorsal("load", "fills", file)
        file.write_bytes(file.read_bytes().replace(struct.pack("<q", amount), struct.pack("<q", amount + 1)))
        with pytest.raises(CommandFailed, match=r"fills\.parquet.*damaged.*checksum"):
            server.dorsal("load", "fills", file)
        assert server.dorsal.sql("SELECT amount FROM fills") == [(amount,)]
