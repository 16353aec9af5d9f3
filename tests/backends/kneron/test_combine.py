import json
import zlib
from pathlib import Path

import flatbuffers
import pytest

from streamer.backends.kneron import Kneron
from streamer.backends.kneron.combine import combine, nef_content
from streamer.backends.kneron.nef import read_nef
from streamer.backends.kneron.report import nef_models
from streamer.core.backend import ModelFile
from streamer.core.errors import SpecError
from tests.backends.kneron.nefs import IOINFO, NAMELESS, X, echo, model, write_nef
from tests.backends.kneron.recordings import nef_of, recorded


@recorded
def test_splitting_and_combining_a_real_file_rebuilds_it():
    whole = read_nef(nef_of("kl720_fdfr"))
    paths = [Path(f"{each.id}.nef") for each in whole.models]
    for path, each in zip(paths, whole.models, strict=True):
        path.write_bytes(nef_content([each], whole))

    combine(paths, Path("both.nef"))

    rebuilt = read_nef(Path("both.nef"))
    assert (rebuilt.fw_info, rebuilt.all_models) == (whole.fw_info, whole.all_models)
    assert [each.name for each in rebuilt.models] == [each.name for each in whole.models]


def test_the_flatbuffers_library_reads_a_combined_file():
    combine([write_nef("a.nef"), write_nef("b.nef", echo(9))], Path("both.nef"))
    nef = read_nef(Path("both.nef"))
    root = flatbuffers.Table(nef.content, int.from_bytes(nef.content[:4], "little"))
    header, binaries = (
        flatbuffers.Table(nef.content, root.Indirect(root.Pos + root.Offset(4 + 2 * slot)))
        for slot in (1, 3)
    )
    target, crc = (header.GetSlot(at, 0, flatbuffers.number_types.Uint32Flags) for at in (6, 8))
    assert (target, crc) == (1, zlib.crc32(nef.all_models))
    assert binaries.String(binaries.Pos + binaries.Offset(6)) == nef.all_models


def test_a_combined_file_keeps_its_names_and_says_that_it_is_untested():
    paths = [write_nef("a.nef", NAMELESS), write_nef("b.nef", echo(9))]
    Path("a_ioinfo.json").write_text(json.dumps(IOINFO))

    notes = combine(paths, output := Path("out/both.nef"))

    assert "untested on hardware" in notes[-1]
    assert nef_models(output) == nef_models(paths[0]) + nef_models(paths[1])
    assert [each["name"] for each in nef_models(output)[0]["outputs"]] == ["boxes", "scores"]
    assert len(list(output.parent.iterdir())) == 3


def test_the_advice_to_combine_names_every_file_as_a_shell_needs_it():
    files = [ModelFile(write_nef(f"my {id}.nef", echo(id))) for id in (1, 2, 3)]
    with pytest.raises(SpecError, match=r"convert 'my 1.nef' 'my 2.nef' 'my 3.nef' --to nef"):
        Kneron().check(files)


@recorded
def test_what_cannot_be_combined_is_refused_and_nothing_is_written():
    a, many = write_nef("a.nef"), write_nef("many.nef", *map(echo, range(10, 26)))
    large = [write_nef(f"{i}.nef", model(i, X, X, output_bytes=60 << 20)) for i in (1, 2)]
    before = sorted(Path().iterdir())
    for paths, output, message in [
        ([a, nef_of("kl520_mobilenet")], "o.nef", "KL520, whose models hold fixed addresses"),
        ([a, nef_of("kl730_synthetic")], "o.nef", "only KL720 files.*together"),
        ([a, nef_of("kl720_fdfr")], "o.nef", "older toolchain"),
        ([a, a], "o.nef", "both have a model with id 7"),
        ([a, many], "o.nef", "17 models"),
        (large, "o.nef", "together the models need 120 MiB"),
        ([a, Path("none.nef")], "o.nef", "none.nef cannot be read"),
        ([a], "a.nef", "one of the files to combine"),
        ([a], "a.nef/o.nef", "cannot be written"),
    ]:
        with pytest.raises(SpecError, match=message):
            combine(paths, Path(output))
    assert sorted(Path().iterdir()) == before
