"""A real nats-server on loopback, and `streamer serve` workers on it."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import nkeys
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


class Key:
    """A new nkey, of an operator, an account or a user."""

    def __init__(self, kind):
        self._pair = nkeys.from_seed(nkeys.encode_seed(os.urandom(32), kind))
        self.public, self.seed = self._pair.public_key.decode(), self._pair.seed.decode()

    def vouch_for(self, other, **claims):
        """A JWT, as `nsc` would make it."""
        body = {"iss": self.public, "sub": other.public, "nats": {"version": 2, **claims}}
        parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, body)
        signed = b".".join(_base64(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + _base64(self._pair.sign(signed))).decode()


def _base64(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=")


def operator_settings(file):
    """Writes a user's .creds file, and returns the settings of a server that takes it."""
    kinds = (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    operator, account, user = map(Key, kinds)
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    Path(file).write_text(
        f"-----BEGIN NATS USER JWT-----\n{account.vouch_for(user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
    )
    admitted = operator.vouch_for(account, type="account", limits=unlimited | {"conn": -1})
    return f"""operator: {operator.vouch_for(operator, type="operator")}
        resolver: MEMORY
        resolver_preload: {{ {account.public}: {admitted} }}"""
