from pathlib import Path

import numpy as np
import pytest

from tests.support.running import one_flow, problems, results

FRAMES = np.arange(3600).reshape(600, 2, 3)


def read(path, **options):
    return results(one_flow({"type": "tensor_file", "path": path, **options}), fields=["tensors"])


@pytest.mark.parametrize(
    "array",
    [FRAMES, FRAMES.astype(">f4"), np.asfortranarray(FRAMES)],
    ids=["plain", "big-endian", "fortran"],
)
def test_the_first_axis_counts_frames(array):
    np.save("a.npy", array)
    found = read("a.npy", rate_hz=10)
    np.testing.assert_array_equal([result.tensors["data"] for result in found], FRAMES)
    assert [result.t for result in found[:3]] == [0, 0.1, 0.2]


def test_each_array_of_an_npz_is_a_tensor():
    np.savez_compressed("a.npz", x=FRAMES, y=np.arange(600), note=[1])
    assert "x 600, y 600, note 1" in problems(
        {"type": "tensor_file", "path": "a.npz"}, make=one_flow
    )
    last = read("a.npz", arrays=["x", "y"])[-1]
    assert last.to_dict()["tensors"] == {"x": FRAMES[-1].tolist(), "y": 599}


def test_bad_files_in_a_folder_are_reported_and_the_rest_are_read():
    Path("1.npy").write_text("not an array")
    np.save("2.npy", FRAMES[:2])
    np.save("3.npy", np.array([{"a": 1}]), allow_pickle=True)
    np.save("4.npy", np.zeros((2, 9)))
    np.save("5.npy", FRAMES[:2])
    Path("5.npy").write_bytes(Path("5.npy").read_bytes()[:-8])
    np.savez("6.npz", other_name=FRAMES[:1])

    found = read(".")
    assert [result.file for result in found if not result.error] == ["2.npy", "2.npy", "6.npz"]
    errors = [result.error for result in found if result.error]
    reasons = [
        "not a whole .npy",
        "is object",
        "the first file holds data int64 [2, 3]",
        "not a whole .npy",
    ]
    assert all(reason in error for reason, error in zip(reasons, errors, strict=True))
