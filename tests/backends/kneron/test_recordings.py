"""Against what Kneron's own library read, sent and decoded."""

import hashlib
import json
from dataclasses import replace
from time import monotonic

import numpy as np
import pytest

from streamer.backends.kneron import chips
from streamer.backends.kneron.ioinfo import named
from streamer.backends.kneron.link import Link
from streamer.backends.kneron.nef import read_nef
from streamer.backends.kneron.results import read_header, read_outputs
from streamer.backends.kneron.simulator.device import SimulatedDongle
from streamer.core.backend import ModelFile
from streamer.core.errors import DeviceFault, SpecError
from streamer.core.model import adapt
from tests.backends.kneron.nefs import write_firmware
from tests.backends.kneron.recordings import (
    CASES,
    FOLDER,
    Playback,
    calls_of,
    content_of,
    events_of,
    every_case,
    nef_of,
    recorded,
)

pytestmark = recorded


def models_of(case):
    nef = read_nef(nef_of(case))
    return nef.chip, {model.id: named(nef, model) for model in nef.models}


def inputs_of(case, model):
    golden = np.load(FOLDER / case / f"model{model.id}.npz")
    return {
        tensor.name: adapt(golden[f"input_{i}"][None], tensor.spec)[0]
        for i, tensor in enumerate(model.inputs)
    }


def assert_same_bytes(ours, theirs, what):
    """As arrays: where CI is set, pytest takes minutes to show how two long `bytes` differ."""
    ours, theirs = np.frombuffer(ours, np.uint8), np.frombuffer(theirs, np.uint8)
    np.testing.assert_array_equal(ours, theirs, f"the {what} differs")


def assert_outputs(outputs, model, golden):
    golden = np.load(golden)
    assert len(outputs) == sum(name.endswith("_fixed") for name in golden)
    for i, tensor in enumerate(model.outputs):
        stored, fixed = outputs[tensor.name], golden[f"output_{i}_fixed"]
        assert (stored.shape, stored.dtype) == (tensor.spec.shape, fixed.dtype)
        assert_same_bytes(stored.tobytes(), fixed.tobytes(), "fixed-point output")
        real = tensor.spec.quantization.dequantize(stored)
        assert_same_bytes(real.tobytes(), golden[f"output_{i}"].tobytes(), "float output")


def test_there_are_six_cases():
    assert len(CASES) >= 6


@every_case
def test_the_reader_agrees_with_the_metadata(case):
    nef, right = read_nef(nef_of(case)), json.loads((FOLDER / case / "metadata.json").read_text())
    assert (nef.chip.name, list(nef.version)) == (right["target"], right["nef_schema_version"])
    assert (nef.compiler, nef.toolchain) == (right["compiler_version"], right["toolchain_version"])
    for model, theirs in zip(nef.models, right["models"], strict=True):
        assert (model.id, model.version) == (theirs["id"], theirs["version"])
        assert model.largest_result(nef.chip) == theirs["max_raw_out_size"]
        for side in ("inputs", "outputs"):
            for tensor, given in zip(getattr(model, side), theirs[side], strict=True):
                assert (tensor.name, tensor.packing.name) == (given["name"], given["layout"])
                assert ([*tensor.radix], [*tensor.scale]) == (given["radix"], given["scale"])
                assert [*tensor.shape] == given.get("shape_onnx", given.get("shape"))
                assert [*tensor.npu_shape] == given.get("shape_npu", given.get("shape"))
                assert tensor.quantized_axis == given["quantized_axis"]


@every_case
def test_tensors_are_bit_exact(case):
    chip, models = models_of(case)
    for model in models.values():
        stem, inputs = FOLDER / case / f"model{model.id}", inputs_of(case, model)
        for i, tensor in enumerate(model.inputs):
            packed = stem.with_suffix(f".input{i}.bin").read_bytes()
            assert_same_bytes(tensor.pack(inputs[tensor.name]), packed, "packed input")
        outputs = read_outputs(chip, model, stem.with_suffix(".result.bin").read_bytes())
        assert_outputs(outputs, model, stem.with_suffix(".npz"))


@every_case
def test_traffic_matches_the_transcript(case, plug, start):
    """Through the backend, but for calls that only the layer beneath can make in that order."""
    device, calls, (chip, models) = plug(Playback(case)), calls_of(case), models_of(case)
    firmware, awaited = None, []
    for call in calls:
        if call["name"] == "connect":
            firmware = None
        elif call["name"] == "load_firmware":
            parts = {
                p: hashlib.shake_256(p.encode()).digest(call[f"{p}_len"]) for p in ("scpu", "ncpu")
            }
            firmware = write_firmware(**parts)
        elif call["name"] == "load_model" and call["code"]:
            with pytest.raises(SpecError, match="already holds a model.*firmware"):
                start(nef_of(case), min(models))
        elif call["name"] == "load_model":
            backend, _ = start(nef_of(case), min(models), firmware=firmware)
            assert vars(backend._dongle.queues) == call.get("queues", vars(backend._dongle.queues))
        elif call["name"] == "send":
            model, number = models[call["model_id"]], call["inference_number"]
            inputs = inputs_of(case, model)
            if number < 100:
                outputs = backend.load(ModelFile(nef_of(case), id=model.id)).run(inputs)
                assert_outputs(outputs, model, FOLDER / case / f"model{model.id}.npz")
            else:
                payloads = [tensor.pack(inputs[tensor.name]) for tensor in model.inputs]
                backend._dongle.send(model.id, number, payloads, monotonic() + 5)
                awaited.append(number)
        elif call["name"] == "receive" and call["code"] < 0:
            with pytest.raises(DeviceFault, match="did not answer in time"):
                backend._dongle.receive(monotonic() + 5)
        elif call["name"] == "receive" and awaited:
            message, number = backend._dongle.receive(monotonic() + 5), awaited.pop(0)
            assert read_header(chip, message) == (number, call["code"])
            if not call["code"]:
                golden = FOLDER / case / f"pipelined{number}.npz"
                assert_outputs(read_outputs(chip, model, message), model, golden)
        elif call["name"] == "disconnect":
            backend.close()
    assert device.left == []


def test_a_wrong_layout_would_be_caught(monkeypatch):
    monkeypatch.setitem(chips.PACKINGS, "4W4C8B", replace(chips.PACKINGS["4W4C8B"], columns=16))
    with pytest.raises(AssertionError, match="the packed input differs"):
        test_tensors_are_bit_exact("kl630_synthetic")


def test_a_wrong_rounding_rule_would_be_caught(monkeypatch):
    monkeypatch.setattr(np, "rint", lambda x, out: np.trunc(x + np.copysign(0.5, x), out=out))
    with pytest.raises(AssertionError, match="the packed input differs"):
        test_tensors_are_bit_exact("kl520_mobilenet")


def test_a_missing_end_word_would_be_caught(monkeypatch, plug, start):
    monkeypatch.setattr(Link, "write", lambda self, data, *_: self._device.write(self._out, data))
    with pytest.raises(AssertionError, match="the transfer differs"):
        test_traffic_matches_the_transcript("kl720_synthetic", plug, start)


class Overheard(SimulatedDongle):
    def read(self, endpoint, size, timeout_s):
        self.replies.append(super().read(endpoint, size, timeout_s))
        return self.replies[-1]


@every_case
def test_the_simulator_replies_as_the_recorded_device(case, plug, start):
    (chip, models), first = models_of(case), events_of(case)[0]
    flashed = first["bcdDevice"] & 3 == 1
    device = plug(Overheard(chip, {}, flashed=flashed))
    device.serial, device.replies = first["serial"], []
    assert device.release == first["bcdDevice"]
    firmware = None if flashed else write_firmware()

    backend, instance = start(nef_of(case), min(models), firmware=firmware)

    calls = calls_of(case)
    before_sending = calls[: [call["name"] for call in calls].index("send")]
    assert device.replies == [
        content_of(case, event)
        for call in before_sending
        for event in call["traffic"]
        if event["op"] == "bulk_in" and "len" in event and call["name"] != "system_info"
    ]
    for model in models.values():
        outputs = backend.load(ModelFile(nef_of(case), id=model.id)).run(inputs_of(case, model))
        assert [(a.shape, a.any()) for a in outputs.values()] == [
            (tensor.shape, False) for tensor in model.outputs
        ]
    backend.close()
    _, instance = start(nef_of(case), min(models), firmware=firmware)  # which finds it loaded
    assert instance.run(inputs_of(case, models[min(models)]))
    assert device.violations == []


@pytest.mark.parametrize("case", ["kl630_synthetic", "kl730_synthetic"])
def test_a_linux_dongle_is_booted_from_its_loader(case, plug, start):
    chip, models = models_of(case)
    device = plug(SimulatedDongle(chip, {}, flashed=False))
    _, instance = start(nef_of(case), firmware=write_firmware())
    assert instance.run(inputs_of(case, models[min(models)]))
    assert (device.release, device.violations) == (0x630, [])
    assert "experimental" in instance.where
