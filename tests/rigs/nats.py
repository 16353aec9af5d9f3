"""A real nats-server on loopback, and `streamer serve` workers on it."""

import shutil
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.support.running import COMMAND, text_of, wait_until
from tests.support.servers import free_port, listening

PROGRAM = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")


class NatsServer:
    def __init__(self, settings):
        self.port, self.workers, self._numbers = free_port(), [], count()
        self.url = f"nats://127.0.0.1:{self.port}"
        self._file = Path("nats.conf").resolve()
        self._file.write_text(f"listen: 127.0.0.1:{self.port}\n{settings}")

    def start(self):
        self.process = subprocess.Popen([PROGRAM, "-c", self._file], stderr=subprocess.DEVNULL)
        wait_until(lambda: listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def serve(self, file, *arguments, workers=1, url=None):
        """Returns the workers' processes, once they are ready."""
        logs = [Path(f"worker{next(self._numbers)}.txt") for _ in range(workers)]
        for log in logs:
            with log.open("w") as errors:
                command = [*COMMAND, "serve", file, "--nats", url or self.url, *arguments]
                self.workers.append(subprocess.Popen(command, stderr=errors))
        for log, worker in zip(logs, self.workers[-workers:], strict=True):
            wait_until(lambda: "serving" in text_of(log) or worker.poll() is not None, 50)  # noqa: B023
            assert worker.poll() is None, text_of(log)
        return self.workers[-workers:]


@contextmanager
def nats_server(settings=""):
    if not PROGRAM:
        pytest.skip("needs nats-server")
    server = NatsServer(settings)
    server.start()
    try:
        yield server
    finally:
        for process in (*server.workers, server.process):
            process.kill()
            process.wait()
