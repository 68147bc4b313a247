"""Turns a job's final value into a table."""

import io
import sys
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .tracebacks import Misuse


def as_table(value: Any) -> pa.Table:
    try:
        return _convert(value)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as cause:
        raise Misuse(
            f"the final value, a {type(value).__name__}, cannot become a table ({cause}); have final return "
            "a pyarrow.Table, a DataFrame, a dict of columns or of values, a list of rows, or one value"
        ) from None


def as_stream(table: pa.Table, most_rows: int | None = 1 << 16) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table, max_chunksize=most_rows)
    return sink.getvalue()


def _convert(value: Any) -> pa.Table:
    if value is None:
        return pa.table({"value": pa.nulls(0)})
    if _is_table(value):
        return _from_table(value)
    if isinstance(value, Mapping):
        if not value or not all(isinstance(key, str) for key in value):
            return pa.table({"key": list(value), "value": [_plain(item) for item in value.values()]})
        if all(map(_is_column, value.values())):
            return pa.table({name: _column(items) for name, items in value.items()})
        return _convert([value])
    if not _is_column(value):
        return pa.table({"value": [_plain(value)]})
    if isinstance(value, list | tuple):
        given = [item for item in value if item is not None]
        if given and all(map(_is_table, given)):
            return pa.concat_tables(map(_from_table, given), promote_options="permissive")
        if given and all(isinstance(item, Mapping) for item in given):
            names = dict.fromkeys(name for row in given for name in row)
            return pa.table({name: [_plain(row.get(name)) for row in given] for name in names})
    return pa.table({"value": _column(value)})


def _is_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    is_frame = pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
    return is_frame or isinstance(value, pa.Table | pa.RecordBatch)


def _from_table(value: Any) -> pa.Table:
    if isinstance(value, pa.Table | pa.RecordBatch):
        return pa.table(value)
    frame = value if value.ndim == 2 else value.to_frame(value.name or "value")
    # An index that only numbers the rows is not data.
    is_data = any(frame.index.names) or frame.index.dtype.kind != "i"
    frame = frame.reset_index() if is_data else frame
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata()


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | set | range | pa.Array | pa.ChunkedArray) or (
        getattr(value, "ndim", 0) >= 1
    )


def _column(items: Any) -> Any:
    if isinstance(items, list | tuple | set | range) or getattr(items, "ndim", 1) > 1:
        return [_plain(item) for item in items]
    return items


def _plain(item: Any) -> Any:
    return item.item() if getattr(item, "shape", None) == () and item.dtype.kind in "biuf" else item
