"""The cookbook's commands run as they are written, and print what it shows."""

import os
import re
from contextlib import chdir
from functools import partial

import pytest

from support import ROOT
from support.client import DORSAL, serving
from support.commands import run
from support.waiting import until_equal

INTRODUCTION, *RECIPES = (ROOT / "docs/cookbook.md").read_text().split("\n## ")
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_a_recipe_works_by_itself(tmp_path, recipe):
    flags = re.search(r"dorsal serve --data \S+ (.*)", INTRODUCTION)[1].split()
    steps = STEP.findall(recipe)
    assert any(shown for _, shown in steps)
    with chdir(ROOT / "examples/cookbook"), serving(tmp_path, None, *flags) as server:
        env = server.dorsal.env | {"DORSAL_URL": server.url, "PATH": f"{DORSAL.parent}:{os.environ['PATH']}"}

        def printed(commands):
            return run("bash", "-euc", commands, env=env).decode()

        for commands, shown in steps:
            if shown:
                # These only read, and a stream may have yet to catch up.
                until_equal("the output", partial(printed, commands), shown)
            else:
                printed(commands)
