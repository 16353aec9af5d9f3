import numpy as np
import pytest

from streamer import PipelineError, RunError
from streamer.testing import run_stage
from tests.support import tflite
from tests.support.parts import INFER


def test_classes_come_best_first_and_ties_go_to_the_lower_id():
    (packet,) = run_stage({"type": "classify", "top_k": 3}, [[0.25, 0.5, 0.125, 0.5]])
    assert packet.classes == ((1, "1", 0.5), (3, "3", 0.5), (0, "0", 0.25))


def test_a_threshold_can_leave_no_class():
    packets = run_stage(
        {"type": "classify", "top_k": 2, "threshold": 0.7}, [[0.7, 0.3], [0.5, 0.5]]
    )
    assert [packet.classes for packet in packets] == [((0, "0", 0.7),), ()]


@pytest.mark.parametrize(
    "before", [[], [{"type": "dequantize"}], [lambda packet: packet.replace(text="")]]
)
def test_it_dequantizes_by_itself_if_need_be(before):
    model = tflite.identity("m.tflite", (1, 2), "uint8", scale=1 / 256)
    models = {"m": {"path": model, "labels": ["cat", "dog"]}}
    (packet,) = run_stage([INFER, *before, {"type": "classify"}], [[0.25, 0.75]], models=models)
    assert packet.classes == ((1, "dog", 0.75),)


def test_a_label_count_that_differs_is_refused_with_both_numbers():
    models = {"m": {"path": tflite.identity("m.tflite"), "labels": ["a", "b", "c"]}}
    with pytest.raises(PipelineError, match=r"there are 3 labels, but .* gives 4 scores"):
        run_stage([INFER, {"type": "classify"}], np.zeros((1, 4)), models=models)
    with pytest.raises(RunError, match=r"there are 3 labels, but .* gives 4 scores"):
        run_stage(
            [INFER, lambda packet: packet, {"type": "classify"}], np.zeros((1, 4)), models=models
        )


def test_features_are_not_taken_for_scores():
    with pytest.raises(PipelineError, match="gives 49 x 10 values. Put infer before it"):
        run_stage(
            [{"type": "mfcc", "preset": "mlperf"}, {"type": "classify"}], [0.0], rate_hz=16000
        )
