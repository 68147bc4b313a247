"""Runs a user's module, and describes an exception by its lines, briefly enough for a Job's status."""

import io
import linecache
import sys
import traceback
import types
from typing import Any

MAP_REDUCE, FUNCTION = "spec.mapReduce.python", "the function's body"
MODULE = "dorsal_job"
MOST_BYTES = 1800


class Misuse(Exception):
    """The code ran, but is not what a mapReduce or a function needs."""


def run_module(source: str, file: str, **names: Any) -> dict[str, Any]:
    """Give the module's globals, which start as `names`."""
    module = sys.modules[MODULE] = types.ModuleType(MODULE)
    linecache.cache[file] = (len(source), None, io.StringIO(f"{source}\n", newline=None).readlines(), file)
    vars(module).update(names)
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


def describe(error: BaseException) -> str:
    if isinstance(error, Misuse):
        return _shortened(str(error))
    report = traceback.TracebackException.from_exception(error)
    parts: list[traceback.TracebackException | None] = [report]
    while parts:
        if (part := parts.pop()) is not None:
            part.stack[:] = [frame for frame in part.stack if frame.filename in (MAP_REDUCE, FUNCTION)]
            parts += [part.__cause__, part.__context__]
    # The cause comes first, for those who see only one line.
    cause = list(report.format_exception_only())[-1].strip().partition("\n")[0][:200]
    return _shortened(f"{cause}\n{''.join(report.format()).rstrip()}")


def _shortened(text: str) -> str:
    whole = text.encode(errors="replace")
    if len(whole) <= MOST_BYTES:
        return text
    return (whole[: MOST_BYTES // 2] + b"\n[...]\n" + whole[-MOST_BYTES // 2 :]).decode(errors="ignore")
