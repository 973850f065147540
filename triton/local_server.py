"""Starts the Triton server of NVIDIA's nvidia-pytriton wheel on loopback, with reprise's back end.

As a program, it serves on Triton's usual ports until it is stopped, and passes its further
arguments on. Tests and benchmarks use `Server`, which takes free ports.
"""

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

HOST = "127.0.0.1"


def command(backends: Path, repository: Path) -> list[str]:
    wheel = importlib.util.find_spec("pytriton")
    if wheel is None or wheel.origin is None:
        raise ModuleNotFoundError("nvidia-pytriton is not installed", name="pytriton")
    return [
        str(Path(wheel.origin).parent / "tritonserver/bin/tritonserver"),
        f"--backend-directory={backends.resolve()}",
        f"--model-repository={repository.resolve()}",
        "--allow-gpu-metrics=false",  # the wheel lacks parts of DCGM
        *(f"--{service}-address={HOST}" for service in ("http", "grpc", "metrics")),
    ]


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Server:
    """A running server, which `stop` ends."""

    def __init__(self, backends: Path, repository: Path, *flags: str) -> None:
        ports = dict(zip(("http", "grpc", "metrics"), free_ports(3), strict=True))
        self.http, self.grpc, self.metrics = (f"{HOST}:{port}" for port in ports.values())
        words = [*command(backends, repository), *flags, "--exit-timeout-secs=1"]
        words += [f"--{service}-port={port}" for service, port in ports.items()]
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._process = subprocess.Popen(words, stdout=self._log, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + 60
        while not self.answers("v2/health/live"):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.kill()
                raise RuntimeError(f"the server did not start:\n{self.log()}")
            time.sleep(0.005)

    def answers(self, path: str) -> bool:
        """Whether a GET of the path succeeds."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"http://{self.http}/{path}", timeout=10).close()
        except OSError:
            return False
        return True

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read()

    def stop(self) -> int:
        """Returns the server's exit status."""
        self._process.terminate()
        try:
            return self._process.wait(60)
        finally:
            self._process.kill()
            self._log.close()


if __name__ == "__main__":
    arguments = command(Path(sys.argv[1]), Path(sys.argv[2])) + sys.argv[3:]
    os.execv(arguments[0], arguments)
