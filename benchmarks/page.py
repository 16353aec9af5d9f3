"""What --web costs: CPU with nobody watching, and memory with twenty viewers, one stalled."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil

from benchmarks.footprint import COMMAND
from benchmarks.measuring import ROOT, SHARED, cpu_so_far, spread
from tests.support.running import wait_until
from tests.support.servers import free_port, listening

ROUNDS, ROUND_S, VIEWERS, VIEWING_S = 5, 4, 20, 18
VIDEO = SHARED / "data/video/one-by-one-person-detection.mp4"
PIPELINES = {
    "keywords": ["--set=sources.speech.realtime=true", "--set=sources.speech.loop=true"],
    "people": [f"--input={VIDEO}", "--set=sources.camera.realtime=true"],
}


def report(folder: Path) -> None:
    with ExitStack() as stack:
        ports = {name: free_port() for name in PIPELINES}
        # The runs with and without the page go on side by side, so that they share any noise.
        pairs = {
            name: [stack.enter_context(_running(name, *web)) for web in ([], [f"--web={port}"])]
            for name, port in ports.items()
        }
        wait_until(lambda: all(map(listening, ports.values())), 60)
        time.sleep(3)
        clocks = []
        for _ in range(ROUNDS + 1):
            time.sleep(ROUND_S if clocks else 0)
            clocks.append(
                [[cpu_so_far(process.pid) for process in pair] for pair in pairs.values()]
            )
        for name, used in zip(pairs, np.diff(clocks, axis=0).swapaxes(0, 1), strict=True):
            without, with_page = used.sum(axis=0)
            print(
                f"{name}, unwatched: {with_page / without:.3f} times the CPU of a run with no "
                f"page, which takes {without / ROUNDS / ROUND_S:.1%} of a core; "
                f"by round {spread(used[:, 1] / used[:, 0])}"
            )
        for process in (*pairs["keywords"], pairs["people"][0]):
            process.kill()
        _with_viewers(pairs["people"][1], ports["people"])


def _with_viewers(process: psutil.Process, port: int) -> None:
    began, cpu_s, megabytes = time.monotonic(), cpu_so_far(process.pid), []
    with (
        socket.create_connection(("127.0.0.1", port)) as stalled,
        ThreadPoolExecutor(VIEWERS) as pool,
    ):
        stalled.sendall(b"GET /live?1=0 HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)
        counts = pool.map(_view, [port] * (VIEWERS - 1), [began + VIEWING_S] * (VIEWERS - 1))
        for _ in range(6):
            time.sleep(VIEWING_S / 6)
            megabytes.append(round(process.memory_info().rss / 1e6, 1))
        share = (cpu_so_far(process.pid) - cpu_s) / (time.monotonic() - began)
        print(f"people, {VIEWERS} viewers: MB every {VIEWING_S // 6} s: {megabytes}")
        print(f"the slowest of the others saw {min(counts) / VIEWING_S:.1f} pictures a second")
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        queue = _get(connection, "/state")["statistics"]["queues"][0]
    print(f"{share:.0%} of a core; {queue['dropped']} of {queue['offered']} frames were dropped")


def _view(port: int, until: float) -> int:
    """Asks as the page does, and returns how many pictures it saw."""
    number = count = state_due = 0
    with (
        closing(HTTPConnection("127.0.0.1", port)) as page,
        closing(HTTPConnection("127.0.0.1", port)) as events,
    ):
        events.request("GET", "/events")
        while (now := time.monotonic()) < until:
            if now >= state_due:
                _get(page, "/state")
                state_due = now + 1
            for moment in _get(page, f"/live?1={number}").get("1", ()):
                number, count = moment["number"], count + 1
    return count


def _get(connection: HTTPConnection, path: str) -> dict:
    connection.request("GET", path)
    return json.load(connection.getresponse())


@contextmanager
def _running(name: str, *more: str) -> Iterator[psutil.Process]:
    command = [*COMMAND, "run", ROOT / f"pipelines/{name}.toml", *PIPELINES[name], *more]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.kill()
