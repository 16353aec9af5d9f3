"""A real sshd on loopback, which lets one new key in as the current user."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.running import wait_until
from tests.support.servers import free_port, listening

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")


class Sshd:
    def __init__(self, folder, environment):
        self.folder, self.port, self._environment = Path(folder).resolve(), free_port(), environment
        self.folder.mkdir(parents=True)
        for name in ("host", "user"):
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name]
            subprocess.run(keygen, check=True)
        host_key = (self.folder / "host.pub").read_text()
        (self.folder / "known").write_text(f"[127.0.0.1]:{self.port} {host_key}")

    @property
    def login(self):
        """The options of a `Login` that reaches it."""
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "identity": str(self.folder / "user"),
            "ssh_options": {
                "IdentitiesOnly": "yes",
                "UserKnownHostsFile": str(self.folder / "known"),
                "KexAlgorithms": "curve25519-sha256",  # the default takes half a second
            },
        }

    def start(self):
        options = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "AuthorizedKeysFile": self.folder / "user.pub",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PidFile": "none",
            "SetEnv": " ".join(f'"{name}={value}"' for name, value in self._environment.items()),
        }
        command = [SSHD, "-D", "-e", "-f", os.devnull, "-h", self.folder / "host"]
        command += [word for key, value in options.items() for word in ("-o", f"{key}={value}")]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(lambda: listening(self.port))

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def cut(self):
        """Breaks every connection, and leaves their commands to notice."""
        for session in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                session.kill()

    def kill(self):
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.kill()
        self.process.wait()


@contextmanager
def sshd(folder="sshd", **environment):
    """Commands there get `environment`, and `folder` as HOME so that no start-up file is read."""
    if not (SSHD and shutil.which("ssh")):
        pytest.skip("needs openssh-server and openssh-client")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    inherited = {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
    server = Sshd(folder, {"HOME": Path(folder).resolve(), **inherited, **environment})
    server.start()
    try:
        yield server
    finally:
        server.kill()
