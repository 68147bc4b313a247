"""SeaweedFS as an S3 server on loopback, and s5cmd as the plain way to copy files."""

import json
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..report import require
from ..server import until

BUCKET, ENDPOINT = "bench", "http://127.0.0.1:8333"


class S3:
    def __init__(self, programs: Path) -> None:
        self.programs = programs
        self.keys = {"AWS_ACCESS_KEY_ID": secrets.token_hex(8), "AWS_SECRET_ACCESS_KEY": secrets.token_hex()}
        self.env = os.environ | self.keys | {"AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": ENDPOINT}

    def s5cmd(self, *arguments: str) -> bool:
        command = [str(self.programs / "s5cmd"), f"--endpoint-url={ENDPOINT}", *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, check=False).returncode == 0


@contextmanager
def serving(work: Path, niceness: int = 0) -> Iterator[S3]:
    """Give a new server with an empty bucket. The programs are installed in `work`."""
    s3 = S3(work / "s3-tools/bin")
    if not (s3.programs / "weed").exists():
        install = ["create", "-q", "-y", f"--prefix={s3.programs.parent}", "-c", "conda-forge"]
        subprocess.run(["micromamba", *install, "seaweedfs", "s5cmd"], check=True, stdout=subprocess.DEVNULL)
    credentials = dict(zip(["accessKey", "secretKey"], s3.keys.values(), strict=True))
    identity = {"name": "bench", "credentials": [credentials], "actions": ["Admin"]}
    options = ["-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024"]
    command = [str(s3.programs / "weed"), "server", *options, "-volume.max=32", "-s3", "-s3.config=s3.json"]
    with tempfile.TemporaryDirectory(dir=work) as folder, Path(folder, "log").open("wb") as log:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        process = subprocess.Popen(["nice", f"-n{niceness}", *command], cwd=folder, stdout=log, stderr=log)

        def has_bucket() -> bool:
            require(process.poll() is None, f"SeaweedFS ended: {Path(log.name).read_text()}")
            return s3.s5cmd("--retry-count=0", "mb", f"s3://{BUCKET}")

        try:
            until("SeaweedFS to start", has_bucket)
            # Uploads stall until the server has set up its volumes, and only a large file shows that.
            Path(folder, "first").write_bytes(os.urandom(16 << 20))
            until("a first upload", lambda: s3.s5cmd("cp", f"{folder}/first", f"s3://{BUCKET}/first"))
            yield s3
        finally:
            process.kill()
            process.wait()
