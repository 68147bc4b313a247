"""A real S3 server on the cluster's network, behind a cable that a test can cut."""

import json
import secrets
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

from support.https import Authority
from support.lab import HUB
from support.manifests import core, resource
from support.waiting import DEADLINE_SECONDS, until

# The cluster's network is the tests' own, so these are free.
S3_PORT, TLS_PORT, FILER_PORT = 8333, 8334, 8888
BUCKET = "market"


class Cable(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__((HUB, 0), _Carrier)
        self.port = port
        self.requests: list[bytes] = []
        self.cuts_left = 0
        self.uploads_before_stall: int | None = None
        self.stalled, self.released = threading.Event(), threading.Event()

    @contextmanager
    def stalling(self, after_uploads: int) -> Iterator[threading.Event]:
        """Hold back all uploads but the first few, until the exit. The event is set once one is held."""
        self.stalled.clear()
        self.released.clear()
        self.uploads_before_stall = len(self.uploads()) + after_uploads
        try:
            yield self.stalled
        finally:
            self.released.set()

    def uploads(self) -> list[bytes]:
        return [request for request in self.requests if request.startswith(b"PUT ")]


class _Carrier(BaseRequestHandler):
    """Breaks a connection once it has carried over 100 kB of a download, while cuts are left."""

    def handle(self) -> None:
        self.downloaded = None
        with socket.create_connection(("127.0.0.1", self.server.port)) as server, suppress(OSError):
            threading.Thread(target=self._carry_requests, args=[server], daemon=True).start()
            while part := server.recv(1 << 14):
                self.request.sendall(part)
                if self.downloaded is not None:
                    self.downloaded += len(part)
                    if self.downloaded > 100_000 and self.server.cuts_left > 0:
                        self.server.cuts_left -= 1
                        return

    def _carry_requests(self, server: socket.socket) -> None:
        with suppress(OSError):
            while part := self.request.recv(1 << 14):
                self.server.requests.append(part)
                allowed = self.server.uploads_before_stall
                if allowed is not None and part.startswith(b"PUT ") and len(self.server.uploads()) > allowed:
                    self.server.stalled.set()
                    self.server.released.wait()
                self.downloaded = None if b"list-type" in part else 0
                server.sendall(part)
            server.shutdown(socket.SHUT_RDWR)


class S3:
    def __init__(self, cable: Cable, tls: Cable, authority: Authority, keys: dict[str, str]) -> None:
        self.cable, self.authority, self.keys = cable, authority, keys
        self.writer_keys = keys | {"AWS_ACCESS_KEY_ID": "w" + keys["AWS_ACCESS_KEY_ID"]}
        self.tls_endpoint = f"https://{HUB}:{tls.server_address[1]}"
        self.endpoint = f"http://{HUB}:{cable.server_address[1]}"

    def vault(self, **pool: object) -> list[dict]:
        """Return the pool `default` with the destination `vault`, and its Secret."""
        bucket = {"bucket": BUCKET, "prefix": "vault", "endpoint": self.endpoint, "secretName": "vault"}
        return [
            core("Secret", "vault", stringData=self.writer_keys),
            resource("WorkerPool", "default", destinations=[{"name": "vault", "s3": bucket}], **pool),
        ]

    def put(self, key: str, content: bytes) -> bool:
        """Store an object through the server's own interface, which takes no signature."""
        with closing(HTTPConnection("127.0.0.1", FILER_PORT, timeout=DEADLINE_SECONDS)) as http:
            http.request("PUT", f"/buckets/{BUCKET}/{key}", content)
            return http.getresponse().status == 201


@contextmanager
def serving_s3(folder: Path) -> Iterator[S3]:
    key, secret = secrets.token_hex(8), secrets.token_hex(16)
    identities = [
        {"name": name, "credentials": [{"accessKey": access, "secretKey": secret}], "actions": actions}
        for name, access, actions in [
            ("r", key, ["Read", "List"]),
            ("w", f"w{key}", ["Read", "List", "Write"]),
        ]
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    authority = Authority(folder)
    options = [
        f"-s3.port.https={TLS_PORT}",
        f"-s3.cert.file={authority.certificate}",
        f"-s3.key.file={authority.key}",
        "-dir=.",
        "-ip=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
    ]
    with (folder / "log").open("wb") as log:
        command = ["weed", "server", *options, "-s3", "-s3.config=s3.json"]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def is_up() -> bool:
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", S3_PORT)):
            return s3.put("ready", b"yes")
        return False

    try:
        with Cable(S3_PORT) as cable, Cable(TLS_PORT) as tls:
            for each in [cable, tls]:
                threading.Thread(target=each.serve_forever, daemon=True).start()
            s3 = S3(cable, tls, authority, {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret})
            until("SeaweedFS to start", is_up)
            yield s3
            cable.shutdown()
            tls.shutdown()
    finally:
        process.kill()
        process.wait()
