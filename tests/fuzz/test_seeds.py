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
