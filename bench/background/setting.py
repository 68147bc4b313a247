"""The trades in a data folder, and the examples aimed at them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from ..data import TICKS
from ..queries.setting import Setting
from ..server import ROOT, serve


def example(name: str) -> list[dict[str, Any]]:
    text = (ROOT / f"examples/{name}.yaml").read_text()
    return list(yaml.safe_load_all(text.replace("demo-trades", "trades").replace("demo_trades", "trades")))


@contextmanager
def trades(setting: Setting) -> Iterator[Path]:
    """Give a data folder of the caller's own."""
    ticks = setting.ticks()
    loaded = ticks.folder.with_name("only-trades")
    if not (done := loaded.with_suffix(".done")).exists():
        with serve(setting.programs / "dorsal", loaded, (TICKS / "tables.yaml").read_text()) as server:
            ticks.load(server)
            server.until_quiet()
        done.touch()
    with tempfile.TemporaryDirectory(dir=setting.folder) as folder:
        # No stored file is ever changed in place.
        yield shutil.copytree(loaded, Path(folder, "data"), copy_function=os.link)
