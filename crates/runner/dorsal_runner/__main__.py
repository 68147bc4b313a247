"""Starts the supervisor, with the libraries loaded that every job would otherwise load itself."""

import argparse
import importlib
import importlib.util
import os
import signal
import socket
import sys
from pathlib import Path

from .supervisor import Supervisor


def load_libraries() -> None:
    # A call holds one of its job's threads, so no library may start more.
    for variable in ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]:
        os.environ[variable] = "1"
    if importlib.util.find_spec("pyarrow") is None:
        sys.exit(f"Dorsal needs pyarrow; install it with `{sys.executable} -m pip install pyarrow`")
    for name in ["pyarrow", "pyarrow.compute", "numpy", "pandas", f"{__package__}.job"]:
        if importlib.util.find_spec(name) is not None:
            importlib.import_module(name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="dorsal_runner")
    parser.add_argument("socket", help="a path, or @ and a name in Linux's abstract namespace")
    parser.add_argument("--scratch", type=Path, required=True, help="where each process gets a folder")
    parser.add_argument("--memory-bytes", type=int, required=True, help="for this and all its processes")
    parser.add_argument("--confine", action="store_true", help="keep each process to its own folder")
    parser.add_argument("--attached", action="store_true", help="end when standard input does")
    arguments = parser.parse_args()
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.exit(f"Dorsal needs Python 3.10 or later, but python3 is {sys.version.split()[0]}")

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # The pod is Ready already, so a worker that calls while the libraries load must wait, not be refused.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{arguments.socket[1:]}" if arguments.socket.startswith("@") else arguments.socket)
    listener.listen(socket.SOMAXCONN)
    load_libraries()
    supervisor = Supervisor(listener, arguments.scratch, arguments.memory_bytes, arguments.confine)
    print("ready", flush=True)
    supervisor.serve(until_end_of=sys.stdin.fileno() if arguments.attached else None)


if __name__ == "__main__":
    main()
