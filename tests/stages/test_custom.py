"""Stages that users write."""

import numpy as np
import pytest

from streamer import PipelineError, RunError, SpecError, TensorSpec
from streamer.testing import run_stage
from tests.support import tflite
from tests.support.parts import INFER

PAIRS = {"type": "window", "length_s": 2}


@pytest.mark.parametrize("block_size", [1, None])
def test_a_function_sees_one_window_with_no_row_axis(block_size):
    def mean(packet):
        return packet.replace(values={"mean": packet.tensor.mean(), "shape": packet.tensor.shape})

    packets = run_stage([PAIRS, mean], [1.0, 3.0, 5.0, 7.0], block_size=block_size)
    assert [packet.values for packet in packets] == [
        {"mean": 2, "shape": [2]},
        {"mean": 6, "shape": [2]},
    ]


def test_none_drops_a_packet_and_values_add_up():
    def odd(packet):
        return packet.replace(values={"a": 1}) if packet.tensor % 2 else None

    packets = run_stage([odd, lambda packet: packet.replace(values={"b": 2})], [1, 2, 3, 5])
    assert [(packet.t, packet.values) for packet in packets] == [
        (t, {"a": 1, "b": 2}) for t in (0, 2, 3)
    ]


@pytest.mark.parametrize("member", ["data", "tensor"])
def test_changed_samples_reach_a_later_window(member):
    def length(packet):
        return packet.replace(**{member: np.linalg.norm(packet.tensor)})

    (packet,) = run_stage([length, PAIRS], [[3.0, 4.0], [6.0, 8.0]])
    assert packet.tensor.tolist() == [5, 10]


def test_a_functions_tensor_is_checked_against_the_model_when_it_arrives():
    models = {"m": {"path": tflite.identity("m.tflite", (1, 4))}}

    def tiled(times):
        return [PAIRS, lambda packet: packet.replace(tensor=np.tile(packet.tensor, times)), INFER]

    assert run_stage(tiled(2), [1.0, 2.0], models=models)[0].tensor.tolist() == [1, 2, 1, 2]
    with pytest.raises(RunError, match="takes 4 values, but the stage before gives 6"):
        run_stage(tiled(3), [1.0, 2.0], models=models)


def test_a_class_binds_processes_and_flushes():
    class Delay:
        def __init__(self, by: int = 1):
            self.by, self.held = by, []

        def bind(self, spec):
            if spec.data.shape:
                raise SpecError("it takes single numbers.")
            return spec

        def process(self, packet):
            self.held.append(packet)
            return self.held.pop(0) if len(self.held) > self.by else None

        def flush(self):
            held, self.held = self.held, []
            return held

    assert [p.tensor for p in run_stage({"type": Delay, "by": 2}, [1, 2, 3], block_size=1)] == [
        1,
        2,
        3,
    ]
    with pytest.raises(PipelineError, match=r"stage 1 \(Delay\): it takes single numbers"):
        run_stage(Delay, [[1, 2]])


def test_a_class_may_ask_for_whole_batches_and_declare_its_tensors():
    class Total:
        batched = True

        def bind(self, spec):
            return spec.with_tensors(TensorSpec("total", ()))

        def process(self, batch):
            return batch.with_tensors({"total": batch.tensors["data"].sum(axis=1)})

    assert [packet.tensor for packet in run_stage(Total, [[1, 2], [3, 4]])] == [3, 7]
    with pytest.raises(PipelineError, match=r"takes 4 values, but stage 1 \(Total\) gives 1"):
        run_stage([Total, INFER], [[1, 2]], models={"m": {"path": tflite.identity("m.tflite")}})


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (lambda packet: packet.tensor * 2, r"returned a ndarray, not a Packet or None"),
        (lambda packet: packet.replace(values={"x": object()}), "not a object"),
        (lambda packet: packet.replace(data=[1]), r"use packet.replace\(tensor=...\)"),
    ],
)
def test_common_slips_are_explained(stage, message):
    with pytest.raises(RunError, match=message):
        run_stage([PAIRS, stage], [1.0, 2.0])


@pytest.mark.parametrize("block_size", [1, None])
def test_a_stage_may_reuse_its_own_array(block_size):
    total = np.zeros(())

    def running_total(packet):
        return packet.replace(tensor=np.add(total, packet.tensor, out=total))

    assert [p.tensor for p in run_stage(running_total, np.ones(3), block_size=block_size)] == [
        1,
        2,
        3,
    ]
