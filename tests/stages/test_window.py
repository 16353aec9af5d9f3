import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer import PipelineError
from streamer.testing import run_stage


def by_definition(samples, length, hop, context, tail):
    """Each window's end and items, written as plainly as can be."""
    padded = [0] * context + samples + [0] * length
    windows, start, covered = [], 0, 0
    while start + length <= len(samples) or (tail == "pad" and len(samples) > max(start, covered)):
        windows.append((start + length, padded[start : start + context + length]))
        start, covered = start + hop, start + length
    return windows


@given(
    count=st.integers(1, 120),
    length=st.integers(1, 25),
    hop=st.integers(1, 30),
    context=st.integers(0, 30),
    tail=st.sampled_from(["pad", "drop"]),
    block_size=st.integers(1, 50),
)
def test_block_size_changes_no_window(count, length, hop, context, tail, block_size):
    samples = list(range(1, count + 1))
    stage = {"type": "window", "length_s": length, "hop_s": hop, "context_s": context, "tail": tail}
    packets = run_stage(stage, samples, block_size=block_size)
    assert [(p.t, p.tensor.tolist()) for p in packets] == by_definition(
        samples, length, hop, context, tail
    )
    new = [sample for packet in packets for sample in packet.data.tolist()]
    assert new == samples[: len(new)]


@pytest.mark.parametrize(
    ("samples", "windows"), [(1, 1), (99, 1), (100, 1), (101, 2), (110, 2), (111, 3)]
)
def test_the_tail_is_padded_only_if_it_lies_in_no_window(samples, windows):
    stage = {"type": "window", "length_s": 1, "hop_s": 0.1}
    assert len(run_stage(stage, np.ones(samples), rate_hz=100)) == windows


def test_samples_with_several_channels_keep_them():
    (packet,) = run_stage({"type": "window", "length_s": 2}, np.arange(6).reshape(2, 3))
    assert packet.tensor.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("length_s", "message"), [(0.001, "less than one sample"), (1e9, "past the limit")]
)
def test_a_length_that_cannot_be_is_refused(length_s, message):
    with pytest.raises(PipelineError, match=message):
        run_stage({"type": "window", "length_s": length_s}, [1.0], rate_hz=100)
