"""Times a model by itself, on each device that can run it here."""

from collections import deque
from pathlib import Path
from time import perf_counter

import anyio
import numpy as np

from streamer.config import registry
from streamer.config.document import tables_of
from streamer.config.library import Library
from streamer.config.overrides import apply_setting
from streamer.core.errors import PipelineError, Problems, Reported, RunError, StreamerError
from streamer.core.model import Model, Session, adapt
from streamer.core.packet import Tensors
from streamer.engine.devices import Devices
from streamer.engine.graph import DeviceNode
from streamer.engine.stats import Histogram
from streamer.models.builtin import builtin_path
from streamer.models.table import ModelTable
from streamer.tools.timing.usage import Usage
from streamer.tools.trial import Report, Settings

DURATION_S = 2.0
_BURST_S = 0.05


def time_model(name: str, settings: Settings, duration_s: float | None) -> Report:
    """Each local type of device is tried with its defaults, and each table that settings add."""
    path = ModelTable(path=builtin_path(name) or Path(name).expanduser()).locate()
    here = [each for each in registry.names("backend") if not _is_distant(each)]
    problems, defaults = Problems(), {each: {"type": each} for each in here}
    document = tables_of({"models": {"model": {"path": path}}, "devices": defaults}, problems)
    for key, value in settings.items():
        with problems.at(f"--set {key}"):
            apply_setting(document, key, value)
    problems.raise_any()
    table, timed, skipped = document["models"]["model"], [], []
    table.pop("fallback", None)
    readers = set()
    for device in [table["device"]] if "device" in table else document["devices"]:
        problems = Problems()
        devices = {key: each for key, each in document["devices"].items() if key == device}
        tables = {"models": {"model": table | {"device": device}}, "devices": devices}
        try:
            library = Library(tables_of(tables, problems), Path(), problems, None)
            try:
                model = library.model("model")
            except Reported:
                problems.raise_any()
                raise
            readers.add(device)
            timed.append(_timed(model, library.devices[device], duration_s or DURATION_S))
        except StreamerError as error:
            problem = error.problems[0] if isinstance(error, PipelineError) else str(error)
            skipped.append({"name": device, "problem": problem.partition(": ")[2] or problem})
    if not timed:
        reasons = "".join(f"\n  {each['name']}: {each['problem']}" for each in skipped)
        raise RunError(f"no device here can run {name}.{reasons}")
    for each in skipped:  # it ran elsewhere, so the file is not damaged, whatever they say
        device = each["name"]
        if device not in readers and document["devices"][device] == defaults.get(device):
            each["problem"] = "it does not take this kind of file."
    return {"kind": "model", "file": name, "devices": timed, "skipped": skipped, "unreadable": 0}


def _is_distant(backend: str) -> bool:
    """A model goes to another machine only when the user names one."""
    return bool(getattr(registry.find("backend", backend), "distant", False))


def _timed(model: Model, node: DeviceNode, duration_s: float) -> Report:
    devices, inputs = Devices({model.device: node}, {model.name: model}), _random_inputs(model)
    try:
        with Usage() as usage:
            anyio.run(devices.open)
            session = devices.session(model, live=False)
            latency = _one_at_a_time(session, inputs, duration_s / 2)
            rows = max(1, min(int(_BURST_S / latency["p50_s"]), 256))
            burst = {name: np.repeat(array, rows, axis=0) for name, array in inputs.items()}
            usage.begin()
            bursts, elapsed_s = _flat_out(
                session, burst, devices.capacity(model.name), duration_s / 2
            )
            (statistics,) = devices.statistics()
    finally:
        for thread in list(devices.close()):
            thread.join(1)
    return {
        "name": model.device,
        "runs_on": statistics["runs_on"][model.name],
        "load_s": statistics["load_s"] - statistics["warm_up_s"],
        "warm_up_s": statistics["warm_up_s"],
        "inferences": statistics["inferences"],
        "inferences_per_s": bursts * rows / elapsed_s,
        "latency": latency,
        **usage.report(elapsed_s),
    }


def _one_at_a_time(session: Session, inputs: Tensors, duration_s: float) -> Report:
    latencies, until = Histogram(), perf_counter() + duration_s
    while (began := perf_counter()) < until or latencies.latest_s is None:
        session.submit(inputs).result()
        latencies.add(perf_counter() - began)
    return {name: s for name, s in latencies.statistics().items() if name != "latest_s"}


def _flat_out(
    session: Session, inputs: Tensors, workers: int, duration_s: float
) -> tuple[int, float]:
    began, done = perf_counter(), 0
    waiting = deque(session.submit(inputs) for _ in range(workers + 1))
    while waiting:
        waiting.popleft().result()
        done += 1
        if perf_counter() - began < duration_s:
            waiting.append(session.submit(inputs))
    return done, perf_counter() - began


def _random_inputs(model: Model) -> Tensors:
    """Zeros would flatter a runtime that skips them. A plain integer, maybe an index, stays 0."""
    generator, inputs = np.random.default_rng(0), dict(model.zeros(1))
    for tensor in model.inputs:
        if tensor.quantization or np.dtype(tensor.dtype).kind == "f":
            inputs[tensor.name] = adapt(generator.random((1, *tensor.shape)), tensor)
    return inputs
