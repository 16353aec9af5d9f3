import pytest

from tests.fuzz.parsers import PARSERS


@pytest.mark.parametrize("name", PARSERS)
def test_each_parser_reads_its_seeds(name, caplog):
    """A seed that is refused would leave the fuzzer at the parser's first check."""
    parser = PARSERS[name]
    corpus = parser.corpus()
    assert corpus
    for seed in corpus:
        parser.read(parser.saved(seed))
    assert "damaged" not in caplog.text


def test_the_tflite_seeds_reach_labels_and_normalisation():
    """A model without metadata is read with no complaint too."""
    parser = PARSERS["tflite"]
    found = [parser.read(parser.saved(seed)) for seed in parser.corpus()]
    assert [each.labels for each in found] == [("cat", "dog")] * 2
    assert [each.normalisation.std for each in found] == [(127.5,), (255.0,)]
