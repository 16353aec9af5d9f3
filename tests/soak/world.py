"""Everything outside the pipeline, as parts that can be killed or stalled, and then mended."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.rigs.mosquitto import mosquitto
from tests.rigs.nats import nats_server
from tests.support import tflite
from tests.support.running import wait_until
from tests.support.servers import free_port, pulseaudio, rtsp_server

_VIEWER = "import sys, urllib.request as u\nfor line in u.urlopen(sys.argv[1]): pass"


@dataclass
class Part:
    pid: Callable[[], int]
    #: Starts it again after a kill. The pipeline does that for its own children.
    restart: Callable[[], object] = lambda: None

    def harm(self, how):
        """Returns what mends it."""
        process = psutil.Process(self.pid())
        process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGSTOP)

        def resume():
            with suppress(psutil.NoSuchProcess):
                process.resume()

        return self.restart if how == "kill" else resume


class World:
    def __init__(self, stack: ExitStack):
        tflite.identity("picture.tflite", (1, 96, 96, 3), "uint8")
        tflite.identity("sound.tflite", (1, 3200))
        Path("serve.toml").write_text('[models.picture]\npath = "picture.tflite"\n')
        cameras = {name: stack.enter_context(rtsp_server()) for name in ("door", "yard")}
        self.sound, self.broker = (
            stack.enter_context(pulseaudio()),
            stack.enter_context(mosquitto()),
        )
        self.nats, self.page_port = stack.enter_context(nats_server()), free_port()
        self.workers, self.viewer = self.nats.serve("serve.toml", workers=2), None
        stack.callback(lambda: self.viewer and self.viewer.kill())
        self.environment = os.environ | self.sound.environment | {"FLEET": self.nats.url}
        for name, camera in cameras.items():
            self.environment[name.upper()] = camera.source()["url"]
            self.environment["CAMERA_PASSWORD"] = camera.PASSWORD
        self._hum()
        servers = {**cameras, "nats-server": self.nats, "broker": self.broker}
        self.parts = {name: _server(server) for name, server in servers.items()}
        self.parts["sound server"] = _server(self.sound, self._hum)
        for number in range(2):
            self.parts[f"NATS worker {number}"] = self._worker(number)

    def attach(self, run: psutil.Process):
        def child(script):
            return wait_until(lambda: [p.pid for p in run.children() if _runs(p, script)])[0]

        self._watch()
        self.parts["viewer"] = Part(lambda: self.viewer.pid, self._watch)
        self.parts["device process"] = Part(lambda: child("child.py"))
        self.parts["capture process"] = Part(lambda: child("capture.py"))

    def _hum(self):
        """So that one window differs from the next."""
        self.sound.call("pactl", "load-module", "module-sine", "sink=mic", "frequency=437")

    def _watch(self):
        if self.viewer:
            self.viewer.wait()
        address = f"http://127.0.0.1:{self.page_port}/events"
        self.viewer = subprocess.Popen([sys.executable, "-c", _VIEWER, address])

    def _worker(self, number):
        def restart():
            self.workers[number].wait()
            (self.workers[number],) = self.nats.serve("serve.toml")

        return Part(lambda: self.workers[number].pid, restart)


def _server(server, then=lambda: None):
    return Part(lambda: server.process.pid, lambda: (server.kill(), server.start(), then()))


def _runs(process, script):
    with suppress(psutil.Error):
        return any(word.endswith(script) for word in process.cmdline())
    return False
