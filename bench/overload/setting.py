"""A server with 512 MiB and the tables of the statements."""

from contextlib import AbstractContextManager
from pathlib import Path

from ..manifests import resource, stream
from ..queries.setting import Setting
from ..server import Server, serve
from .statements import TABLES

MEMORY_MIB = 512


def limited(setting: Setting, data: Path) -> AbstractContextManager[Server]:
    manifests = stream([resource("PartitionTable", name, **spec) for name, spec in TABLES.items()])
    return serve(setting.programs / "dorsal", data, manifests, f"--memory={MEMORY_MIB}MiB")


def peak_mib(server: Server) -> int:
    return server.memory_bytes("VmHWM") >> 20
