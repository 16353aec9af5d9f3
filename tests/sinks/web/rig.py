"""A simulated camera that a test controls, in a pipeline with a page."""

import threading
from contextlib import asynccontextmanager
from itertools import count

import httpx

from streamer import Pipeline
from streamer.core.errors import SourceLost
from streamer.core.picture import Picture
from streamer.core.source import Frame, Source
from streamer.core.spec import DataSpec, Spec
from tests.support.pictures import find_red, scene
from tests.support.servers import free_port

MARKUP = '<img src=x onerror="document.title=1"><u>&amp;'


class Camera(Source):
    """Its picture always changes, and holds a red box while there is a visitor."""

    live = True

    def __init__(self):
        self.visitor, self.unplugged = threading.Event(), threading.Event()

    def describe(self):
        return Spec(DataSpec("pictures"))

    def read(self, reading):
        for number in count():
            if self.unplugged.is_set() or reading.stopping.wait(0.03):
                raise SourceLost("it was unplugged.")
            pixels = scene(box=(40, 30, 100, 90) if self.visitor.is_set() else None)
            pixels[-8:, : number % 160] = 255
            yield Frame(number * 0.03, Picture(pixels))


def _find(packet):
    found = find_red(packet).detections
    return packet.replace(detections=[each._replace(label=MARKUP) for each in found])


@asynccontextmanager
async def served(pipeline, port):
    client = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=30)
    async with client, pipeline.start() as run:
        yield run, client
        run.stop()


def watching(source, **options):
    """The stream and the label are both `MARKUP`. View 0 is the source's, and 1 the flow's."""
    port = free_port()
    stages = [
        {"type": "resize", "size": [160, 120]},
        _find,
        {"type": "track", "lost_s": 0.2},
        {"type": "alert", "present_s": 0.05},
    ]
    pipeline = Pipeline(
        sources={MARKUP: {"type": source} if isinstance(source, Source) else source},
        flows={"find": {"inputs": [MARKUP], "stages": stages}},
        sinks={"web": {"type": "web", "inputs": [MARKUP, "find"], "port": port, **options}},
    )
    return served(pipeline, port)
