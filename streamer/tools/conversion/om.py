"""Runs Huawei's converter, and judges it by what it leaves."""

import os
import re
import signal
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamer.core.errors import SpecError
from streamer.models.graphs import SUFFIXES, read_network
from streamer.models.graphs.network import Network
from streamer.models.om import read_om_header
from streamer.tools.conversion.command import REPORT, planned
from streamer.tools.conversion.request import Conversion, Progress, Request
from streamer.tools.conversion.unsupported import by_type, from_console, from_report

OPSETS = range(11, 19)
_POLL_S, _LONGEST_LINE = 0.2, 2000
_ERROR = re.compile(r"\bE[0-9A-Z]\d{4}\b.*|\[ERROR\].*")


def to_om(request: Request, output: Path, progress: Progress) -> Conversion:
    request = _with_weights(request)
    network = read_network(request.models[0], request.weights)
    if network.format == "ONNX" and network.opset not in OPSETS and not request.any_opset:
        return Conversion(
            problem=f"{request.models[0]} has ONNX opset {network.opset}, and atc takes "
            f"{OPSETS[0]} to {OPSETS[-1]}. Export it again with one of those, or add --any-opset "
            "if your release takes more."
        )
    # atc limits the characters of the name, and litters the folder where it runs.
    plan = planned(request, network, re.sub(r"[^0-9A-Za-z_-]", "_", output.stem))
    if request.dry_run:
        return plan
    log = output.with_suffix(".convert.log")
    plan.log = str(log)
    with tempfile.TemporaryDirectory(prefix=".converting-", dir=output.parent) as folder:
        status = _run(plan, Path(folder), log, progress)
        _judge(plan, status, Path(folder), output, network)
    return plan


def _with_weights(request: Request) -> Request:
    """A Caffe model's weights may be named second, or lie beside it."""
    models = sorted(request.models, key=lambda path: path.suffix.lower() == ".caffemodel")
    model, weights = models[0], request.weights
    if model.suffix.lower() not in SUFFIXES:
        raise SpecError(
            f"{model.name} cannot be converted for Ascend. Give an ONNX model (.onnx), a frozen "
            "TensorFlow graph (.pb) or a Caffe .prototxt."
        )
    if model.suffix.lower() == ".prototxt" and not weights:
        weights = models.pop() if len(models) == 2 else model.with_suffix(".caffemodel")
        if not weights.is_file():
            raise SpecError(f"there is no {weights}. Name the model's weights with --weights.")
    elif model.suffix.lower() != ".prototxt" and weights:
        raise SpecError("--weights is for Caffe models only. Leave it out.")
    if len(models) > 1:
        raise SpecError("an .om holds one model. Convert them one at a time.")
    return replace(request, models=[model], weights=weights)


def _run(plan: Conversion, folder: Path, log: Path, progress: Progress) -> int:
    with log.open("wb") as sink, log.open(encoding="utf-8", errors="replace") as written:
        # atc is a script that starts compilers. In a group of their own, all can be stopped.
        process = subprocess.Popen(
            plan.command,
            cwd=folder,
            env=os.environ | plan.environment,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            line = ""
            while True:
                progress(line := written.read().strip().rpartition("\n")[2] or line)
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(_POLL_S)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _judge(plan: Conversion, status: int, folder: Path, output: Path, network: Network) -> None:
    program = Path(plan.command[0]).name
    text = Path(str(plan.log)).read_text("utf-8", "replace")
    lines = [line.strip()[:_LONGEST_LINE] for line in text.splitlines() if line.strip()]
    made = sorted(folder.glob("*.om"))  # one that is tied to a host has that in its name
    if status == 0 and made and "ATC run failed" not in text:
        try:
            read_om_header(made[0])
        except SpecError:
            plan.problem = f"{program} wrote a damaged model. Check that the disk has room."
        else:
            made[0].replace(output)
            plan.output = str(output)
            if host := re.search(r"_(linux_\w+)$", made[0].stem.removeprefix(output.stem)):
                plan.notes.append(f"the model runs only on {host[1]}. See --flag host_env_cpu=.")
        return
    report = folder / REPORT
    refusals = from_report(report.read_bytes() if report.is_file() else b"") or from_console(lines)
    plan.unsupported = by_type(refusals, network)
    if refusals:
        plan.problem = (
            f"{program} refused {len(refusals)} of the model's operators. Replace them in the "
            "model, cut them off with --output-node, or write them and add --plugin."
        )
        return
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    said = next((match[0] for line in lines if (match := _ERROR.search(line))), "".join(lines[-1:]))
    plan.problem = f"{program} {ending}, and made no model. It said: {said or 'nothing.'}"
