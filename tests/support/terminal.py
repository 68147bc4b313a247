"""`dorsal sql` in a pseudo-terminal, seen as a screen."""

import re
from contextlib import suppress
from pathlib import Path

import pexpect
import pyte

from support.client import DORSAL, Client
from support.waiting import until

PROMPT = "dorsal>"


class Shell:
    def __init__(self, client: Client, home: Path, columns: int = 80) -> None:
        env = client.env | {"TERM": "xterm", "XDG_STATE_HOME": str(home)}
        self.process = pexpect.spawn(str(DORSAL), ["sql", *client.target], env=env, dimensions=(60, columns))
        self._screen = pyte.Screen(columns, 60)
        self._stream = pyte.ByteStream(self._screen)
        self.until(f"{PROMPT}$")

    def screen(self) -> str:
        with suppress(pexpect.TIMEOUT):
            while True:
                self._stream.feed(self.process.read_nonblocking(1 << 16, timeout=0))
        return "\n".join(line.rstrip() for line in self._screen.display).strip()

    def until(self, pattern: str) -> str:
        return until(f"the screen to show {pattern}", self.screen, lambda seen: re.search(pattern, seen))

    def send(self, keys: str) -> None:
        self.process.send(keys.encode())

    def run(self, keys: str) -> str:
        """Clear the screen, press the keys and Enter, and return the screen at the next prompt."""
        self._screen.reset()
        self.send(f"{keys}\r")
        return self.until(rf"(?s)(in \d+\.\d+ s|error: .*)\n{PROMPT}$")

    def leave(self) -> int:
        self.process.sendeof()
        self.process.expect(pexpect.EOF)
        return self.process.wait()
