"""Reading NEFs and their results, and refusing bad ones."""

import json
import struct
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.backends.kneron import Kneron
from streamer.backends.kneron.chips import KL520, KL630, KL720, PACKINGS
from streamer.backends.kneron.combine import checksummed
from streamer.backends.kneron.ioinfo import named
from streamer.backends.kneron.nef import parse_nef, read_nef
from streamer.backends.kneron.report import nef_models
from streamer.backends.kneron.results import read_header, read_outputs
from streamer.backends.kneron.setups import MOST_VALUES, read_setup
from streamer.backends.kneron.tensor import Tensor
from streamer.core.backend import ModelFile
from streamer.core.errors import DeviceFault, SpecError
from streamer.models.budget import Budget
from streamer.models.flatbuffer import DAMAGED
from tests.backends.kneron.nefs import IOINFO, NAMELESS, X, echo, model, tensor, write_nef
from tests.backends.kneron.recordings import FOLDER, every_case, nef_of, recorded
from tests.support.data import ROOT


def describe(path, **options):
    return Kneron().describe(ModelFile(Path(path), **options))


def names(info):
    return [each.name for each in (*info.inputs, *info.outputs)]


@pytest.fixture
def frugal():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20


@pytest.mark.parametrize("chip", [KL520, KL720, KL630], ids=str)
@given(shape=st.tuples(st.just(1), *[st.integers(1, 35)] * 3))
def test_every_layout_puts_each_element_where_its_formula_says(chip, shape):
    for packing in (PACKINGS[name] for name in chip.formats.values()):
        top = 128 if packing.dtype == "int8" else 32768
        values = np.random.default_rng(0).integers(-top, top, shape).astype(packing.dtype)
        a, g, (_, c, h, w) = 16 if chip is KL520 else packing.columns, packing.channels, shape
        padded = np.pad(values[0], [(0, -c % g), (0, 0), (0, -w % a)])
        grouped = padded.reshape(-1, g, h, padded.shape[2])
        right = grouped.transpose((2, 0, 3, 1) if chip is KL520 else (0, 2, 3, 1)).ravel()
        if packing.split:
            values, q, e = values & ~1, right, np.arange(len(right))
            right, p = np.zeros(2 * len(q), "u1"), e // 16 * 32 + e % 16
            right[p], right[p + 16] = q >> 1 & 0x7F, q >> 8 & 0xFF
        made = Tensor.in_groups(chip, "t", packing, shape, (0,), (1.0,))

        assert made.pack(values) == right.tobytes()
        assert np.array_equal(made.unpack(right.tobytes()), values)


@pytest.mark.parametrize("layout", ["1W16C8B_CH_COMPACT", "1W16C8BHL_CH_COMPACT", "RAW16"])
def test_the_kl730s_other_layouts_follow_their_strides(layout):
    values = (np.arange(120).reshape(1, 20, 2, 3) - 60).astype(PACKINGS[layout].dtype)
    made = Tensor.strided("t", PACKINGS[layout], values.shape, (120, 1, 60, 20), (0,), (1.0,), 1)
    kept = values if values.itemsize == 1 else values & ~1
    assert np.array_equal(made.unpack(made.pack(values)), kept)
    assert made.packing.split or made.pack(values) == kept.transpose(0, 2, 3, 1).tobytes()


def test_the_report_has_each_models_tensors():
    wide = tensor("wide", (1, 2, 5), "8W1C16B", radix=[3, -1], scale=1.25)
    found = nef_models(write_nef("a.nef", echo(), model(9, X, [wide])))
    assert json.loads(json.dumps(found)) == found
    assert [(each["id"], each["chip"]) for each in found] == [(7, "KL720"), (9, "KL720")]
    assert found[0]["inputs"][0]["quantization"] == {"scale": 1.0, "zero_point": 0}
    assert found[1]["outputs"] == [
        {
            "name": "wide",
            "shape": [1, 2, 5],
            "dtype": "int16",
            "quantization": {"scale": [0.1, 1.6], "zero_point": [0, 0], "axis": 1},
            "layout": "8W1C16B",
            "radix": [3, -1],
            "scale": 1.25,
        }
    ]


def test_a_model_is_chosen_by_id():
    path = write_nef("a.nef", echo(7, "seven"), echo(9, "nine"))
    assert names(describe(path, id=9)) == ["x", "nine"]
    for id, problem in ((None, "holds several models"), (8, "has no model 8")):
        with pytest.raises(SpecError, match=f"{problem}. Set id to one of: 7, 9"):
            describe(path, id=id)


def test_channels_can_come_last_with_their_scales():
    path = write_nef("a.nef", model(7, X, [tensor("y", (1, 2, 3, 5), radix=[1, 2])]))
    (first,), (last,) = describe(path).outputs, describe(path, layout="channels_last").outputs
    assert (first.shape, first.quantization.axis) == ((1, 2, 3, 5), -3)
    assert (last.shape, last.quantization.axis) == ((1, 3, 5, 2), -1)


def test_an_axis_map_gives_the_models_own_shape():
    moved = tensor("y", (1, 2, 3, 5), changes={3: [1, 3, 5, 2], 7: [0, 2, 3, 1]})
    nef = read_nef(write_nef("a.nef", model(7, X, [tensor("y", (1, 2, 3, 5)), moved])))
    plain, mapped = nef.models[0].outputs
    values = np.arange(30, dtype="i1").reshape(1, 2, 3, 5)
    assert np.array_equal(mapped.unpack(plain.pack(values)), values.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ioinfo.json", json.dumps(IOINFO)),
        ("best_modelid_7_ioinfo.json", json.dumps(IOINFO)),
        ("ioinfo.csv", "i,0,image,3,8,10\nc,0,up,1,1,1\no,1,scores,2,3,5\no,0,boxes,4,9,1\n"),
        ("a_ioinfo.csv", "\ufeffi, 0, image\r\n\r\no,0,boxes,,,\r\no,1,scores\r\n"),
    ],
)
def test_names_come_from_an_ioinfo_file(name, text):
    path = write_nef("a.nef", NAMELESS)
    assert names(describe(path)) == ["input_0", "output_0", "output_1"]
    Path(name).write_text(text, "utf-8")
    assert names(info := describe(path)) == ["image", "boxes", "scores"]
    assert info.outputs[0].shape == ((1, 4, 9) if "json" in name else (1, 4, 9, 1))


def test_another_models_ioinfo_is_not_used(caplog):
    path, other = write_nef("a.nef", NAMELESS), Path("ioinfo.json")
    other.write_text(json.dumps(IOINFO | {"output": IOINFO["output"][::-1]}))
    for name in ("b_ioinfo.json", "a_modelid_8_ioinfo.json"):
        Path(name).write_text(json.dumps(IOINFO))
    assert names(describe(path))[0] == "input_0"
    assert "ioinfo.json describes other tensors" in caplog.text
    with pytest.raises(SpecError, match="describes other tensors"):
        describe(path, files={other.name: other})
    assert names(describe(path, files={"b_ioinfo.json": Path("b_ioinfo.json")}))[0] == "image"


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [("ioinfo.json", "{}", "lacks 'input'"), ("ioinfo.csv", "i,0,a\no;0;b", "line 2")],
)
def test_a_broken_ioinfo_is_refused(name, text, reason):
    Path(name).write_text(text)
    with pytest.raises(SpecError, match=f"{name} is not an ioinfo file.*{reason}"):
        describe(write_nef("a.nef", NAMELESS))


@recorded
def test_the_compilers_own_ioinfo_is_understood():
    big = model(7, [tensor("", (1, 3, 640, 640), "4W4C8B")], [tensor("", (1, 14, 8400, 1))])
    info = describe(write_nef("a.nef", big), files={"ioinfo.json": FOLDER / "ioinfo_example.json"})
    assert (names(info), info.outputs[0].shape) == (["images", "output0"], (1, 14, 8400))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda content: b"", "it has 0 bytes"),
        (lambda content: content[:-100], "its checksum is wrong"),
        (lambda content: content[:500] + b"?" + content[501:], "its checksum is wrong"),
        (lambda content: checksummed(content[:500]), "runs past"),
        (lambda content: checksummed(content[:500] + b"?" + content[501:-4]), "of its models"),
    ],
)
def test_a_damaged_file_is_refused(spoil, reason, frugal):
    path = write_nef("a.nef")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(SpecError, match=f"a.nef is damaged, or is not a NEF .*{reason}"):
        describe(path)


def test_a_large_file_of_another_kind_is_not_held_in_memory(frugal):
    with Path("a.nef").open("wb") as file:
        file.truncate(50 << 20)
    with pytest.raises(SpecError, match="is not a NEF"):
        describe("a.nef")


@pytest.mark.parametrize(
    ("header", "output", "message"),
    [
        ({1: 2}, {}, "it is for a KL530"),
        ({4: 2, 3: 0xC506203C}, {}, "it is encrypted"),
        ({}, {1: 77}, "layout 77, which is unknown for the KL720"),
        ({}, {1: 4}, 'how a KL720 sends "y" in layout 4W4C8B is unknown'),
        ({}, {2: [1, 2**30, 2**30, 9]}, "claims the shape"),
        ({}, {2: [1, -2, -3, 9]}, "claims the shape"),
        ({}, {3: [1] * 17}, "claims 17 axes"),
        ({}, {0: "n" * 2000}, "a name has 2,000 characters"),
        ({}, {4: {0: [{0: 0.0}]}}, "scale is out of range"),
    ],
)
def test_a_model_that_cannot_run_is_refused(header, output, message, frugal):
    path = write_nef("a.nef", model(7, X, [tensor("y", (1, 4), changes=output)]), header=header)
    with pytest.raises(SpecError, match=f"a.nef.*{message}"):
        describe(path)


def test_the_limit_on_scales_is_for_the_whole_file(monkeypatch):
    """Tensors can share one list, so a small file could ask for hundreds of millions."""
    monkeypatch.setattr("streamer.backends.kneron.nef.MOST_VALUES", 100)
    wide = [tensor("y", (1, 40), radix=range(40))]
    assert len(read_nef(write_nef("a.nef", *(model(id, X, wide) for id in (1, 2)))).models) == 2
    with pytest.raises(SpecError, match="too large to read"):
        read_nef(write_nef("a.nef", *(model(id, X, wide) for id in (1, 2, 3))))


@recorded
@every_case
def test_every_kind_of_description_counts_towards_the_limit(case, monkeypatch):
    monkeypatch.setattr("streamer.backends.kneron.nef.MOST_VALUES", 1)
    with pytest.raises(SpecError, match="too large to read"):
        read_nef(nef_of(case))


def spoiled(content, within, rounds):
    random = np.random.default_rng(0)
    for _ in range(rounds):
        copy, at = bytearray(content), 4 * random.integers(min(within, len(content)) // 4)
        word = random.choice([0, 1, 0x7FFFFFFF, 0xFFFFFFFF, random.integers(1 << 16)])
        struct.pack_into("<I", copy, at, word)
        yield bytes(copy)


@recorded
@every_case
def test_no_wrong_word_in_a_description_gives_a_stray_error(case):
    nef, refused = read_nef(nef_of(case)), 0
    for content in spoiled((setup := nef.models[0].setup) or nef.content, 2000, 300):
        try:
            sides = (
                read_setup(nef.chip, content, Budget(MOST_VALUES))
                if setup
                else [parse_nef(content).models[0].inputs]
            )
        except (SpecError, *DAMAGED):
            refused += 1
        else:
            assert all(each.spec.shape and each.size <= 80 << 20 for side in sides for each in side)
    assert refused


@recorded
@every_case
def test_a_result_whose_lengths_do_not_add_up_is_refused(case):
    nef = read_nef(nef_of(case))
    first = named(nef, nef.models[0])
    message, refused = (FOLDER / case / f"model{first.id}.result.bin").read_bytes(), 0
    with pytest.raises(DeviceFault, match="bytes, but claims"):
        read_header(nef.chip, message[:-16])
    with pytest.raises(DeviceFault, match="does not add up"):
        read_outputs(nef.chip, first, message[: len(message) // 2])
    other = replace(first.outputs[0], scale=tuple(2 * each for each in first.outputs[0].scale))
    rescaled = replace(first, outputs=(other, *first.outputs[1:]))
    with pytest.raises(DeviceFault, match="in the shape, layout and scale of the NEF"):
        read_outputs(nef.chip, rescaled, message)
    tracemalloc.start()
    for content in spoiled(message, 600, 200):
        try:
            read_outputs(nef.chip, first, content)
        except DeviceFault:
            refused += 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert refused and peak < 8 << 20


def test_no_nef_is_in_the_repository():
    folders = ("streamer", "tests", "pipelines", "examples", "docs", "benchmarks")
    assert [path for folder in folders for path in (ROOT / folder).rglob("*.nef")] == []
