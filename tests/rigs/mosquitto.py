"""A real Mosquitto on loopback, and a client that notes what it hears."""

import getpass
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.running import wait_until
from tests.support.servers import certificate, free_port, listening

PROGRAM = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
PASSWORD = "p@ss w/o#rd"


class Mosquitto:
    """`port` is open to all. If `guarded`, `tls_port` takes TLS and viewer, PASSWORD."""

    def __init__(self, guarded=False):
        self.port, self.process, self._listeners = free_port(), None, []
        lines = [f"user {getpass.getuser()}", "per_listener_settings true", "max_queued_messages 0"]
        if guarded:
            certificate()
            subprocess.run(
                ["mosquitto_passwd", "-c", "-b", "logins", "viewer", PASSWORD], check=True
            )
            self.tls_port = free_port()
            lines += [f"listener {self.tls_port} 127.0.0.1", "password_file logins"]
            lines += ["certfile cert.pem", "keyfile key.pem"]
        lines += [f"listener {self.port} 127.0.0.1", "allow_anonymous true"]
        Path("mosquitto.conf").write_text("\n".join([*lines, ""]))

    def start(self):
        command = [PROGRAM, "-c", "mosquitto.conf"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(lambda: listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()
        while self._listeners:
            self._listeners.pop().close()

    def listen(self):
        self._listeners.append(Listener(self.port))
        return self._listeners[-1]

    def sink(self, **options):
        return {"type": "mqtt", "inputs": ["out"], "host": "127.0.0.1", "port": self.port} | options


class Listener:
    def __init__(self, port):
        from paho.mqtt import client as paho

        self.messages, subscribed = [], []
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: self.messages.append(message)
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.connect("127.0.0.1", port)
        client.subscribe("#", qos=1)
        client.loop_start()
        wait_until(lambda: subscribed)

    def heard(self, pattern):
        """The topic and text of each message that matches."""
        from paho.mqtt.client import topic_matches_sub

        matching = (each for each in list(self.messages) if topic_matches_sub(pattern, each.topic))
        return [(each.topic, each.payload.decode()) for each in matching]

    def texts(self, pattern):
        return [text for _, text in self.heard(pattern)]

    def catch_up(self):
        """Returns once everything that the broker has taken so far is here."""
        before = len(self.texts("mark"))
        self.client.publish("mark", qos=1)
        wait_until(lambda: len(self.texts("mark")) > before)
        return self

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


@contextmanager
def mosquitto(guarded=False):
    if not PROGRAM:
        pytest.skip("needs mosquitto")
    pytest.importorskip("aiomqtt")
    broker = Mosquitto(guarded)
    broker.start()
    try:
        yield broker
    finally:
        broker.kill()
