"""The actor that turns any backend into something that many streams can await."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from time import perf_counter
from typing import Any

from streamer.core.errors import StreamerError, explain, failure
from streamer.core.model import Model, Session
from streamer.core.packet import Tensors
from streamer.core.secrets import log
from streamer.engine.bell import result_of
from streamer.engine.graph import DeviceNode
from streamer.engine.mailbox import Client, Mailbox, Turn
from streamer.engine.stats import Histogram
from streamer.engine.worker import Worker

#: Threads that run quicker rows than this mostly wait for each other, on the GIL.
SLOW_ROW_S = 0.003
LARGEST_COPIED_BYTES = 50 << 20


class Device:
    """A mailbox, and a thread for each worker."""

    def __init__(self, name: str, node: DeviceNode, models: Sequence[Model]) -> None:
        self.name, self.node, self._models = name, node, models
        self.threads: list[threading.Thread] = []
        self._mailbox = Mailbox()
        self._lock = threading.Lock()
        self._counts = {"inferences": 0, "failed": 0, "turns": 0, "busy_s": 0.0, "load_s": 0.0}
        self._waits = Histogram()

    async def open(self) -> None:
        """Returns once every worker has loaded and tried every model."""
        began = perf_counter()
        row_s = await result_of(self._start_worker())
        small = sum(model.file.size for model in self._models) <= LARGEST_COPIED_BYTES
        if not self.node.sparing or (row_s >= SLOW_ROW_S and small):
            for opened in [self._start_worker() for _ in range(self.node.workers - 1)]:
                await result_of(opened)
        self._counts["load_s"] = perf_counter() - began

    def session(self, model: Model) -> Session:
        return Client(self._mailbox, model)

    def close(self) -> None:
        self._mailbox.close()

    def statistics(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.node.type,
            "state": "running",
            "workers": len(self.threads),
            "models": [model.name for model in self._models],
            **self._counts,
            "wait": self._waits.statistics(),
        }

    def _start_worker(self) -> Future[float]:
        opened, name = Future[float](), f"streamer device {self.name}"
        self.threads.append(threading.Thread(None, self._serve, name, [opened], daemon=True))
        self.threads[-1].start()
        return opened

    def _serve(self, opened: Future[float]) -> None:
        worker = None
        try:
            worker = Worker(self.node.make())
            row_s = worker.open(self._models)
        except Exception as error:
            opened.set_exception(failure(f"devices.{self.name}", error))
        else:
            opened.set_result(row_s)
            while turn := self._mailbox.next_turn(worker):
                self._take(turn, worker)
        try:
            if worker:
                worker.close()
        except Exception as error:
            log.warning(f"devices.{self.name} did not close cleanly: {explain(error)}")

    def _take(self, turn: Turn, worker: Worker) -> None:
        client, began = turn.client, perf_counter()
        outcome: Tensors | StreamerError = {}
        try:
            if turn.rows:
                outcome, client.state = worker.run(client.model, client, turn.inputs, client.state)
            else:
                worker.release(client)
        except Exception as error:
            outcome = failure(f'model "{client.model.name}" failed on "{self.name}"', error)
        seconds = perf_counter() - began
        with self._lock:
            count = "failed" if isinstance(outcome, StreamerError) else "inferences"
            self._counts[count] += turn.rows
            self._counts["turns"] += 1
            self._counts["busy_s"] += seconds
            if not turn.first:
                self._waits.add(began - turn.request.posted)
        self._mailbox.finish(turn, outcome, seconds)
