"""Pipelines whose events a test raises at will, live or from a file."""

import queue
from contextlib import contextmanager, suppress

import numpy as np
from anyio.from_thread import start_blocking_portal

from streamer.core.source import Source
from streamer.core.spec import DataSpec, Spec, TensorSpec
from tests.support import tflite
from tests.support.parts import INFER
from tests.support.running import one_flow

LABELS = ["on", "off"]


class Voice(Source):
    """A live source of scores, one for each label."""

    live, block_size = True, 2

    def __init__(self, labels=LABELS):
        self.labels, self._said = labels, queue.Queue()

    def say(self, *labels):
        """Raises an event for each, with a pause after it."""
        self._said.put(scores(labels, self.labels))

    def describe(self):
        shape = (len(self.labels),)
        return Spec(DataSpec("arrays", 1000, shape), (TensorSpec("data", shape),))

    def read(self, reading):
        while not reading.stopping.is_set():
            with suppress(queue.Empty):
                yield self._said.get(timeout=0.01)


def scores(said, labels):
    rows = [[float(label == each) for label in labels] for word in said for each in (word, None)]
    return np.array(rows, "f4")


def speaking(source, sinks, labels=LABELS, **trigger):
    """`source` is a `Voice`, or the labels that a file has."""
    if isinstance(source, Voice):
        table, labels = {"type": source}, source.labels
    else:
        np.save("said.npy", scores(source, labels))
        table = {"type": "tensor_file", "path": "said.npy"}
    model = {"path": tflite.identity("m.tflite", (1, len(labels))), "labels": labels}
    stages = INFER, {"type": "trigger", "cooldown_s": 0, **trigger}
    return one_flow(table, *stages, models={"m": model}, sinks=sinks)


class Running:
    def __init__(self, run):
        self.statistics = run.statistics

    def sink(self, name="s"):
        (found,) = (each for each in self.statistics()["sinks"] if each["name"] == f"sinks.{name}")
        assert found["offered"] == found["delivered"] + found["dropped"] + found["queued"]
        return found


@contextmanager
def running(pipeline):
    """Runs it on another thread, so that the test can block."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(pipeline.start()) as run,
    ):
        yield Running(run)


def witness(seen):
    """A second sink, which notes each event's label."""
    return {"other": {"type": lambda result: seen.append(result.event.label), "inputs": ["out"]}}
