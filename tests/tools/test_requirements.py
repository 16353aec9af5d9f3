import pytest

from streamer import SpecError
from streamer.tools.requirements import judged, parse_requirements

REPORT = {
    "recall": 0.9,
    "delay_s": None,
    "unreadable": 0,
    "bottleneck": {"kind": "device", "keeps_up": True},
    "classes": [{"label": "yes", "recall": 0.5}, {"label": "1", "recall": 0.7}],
    "comparisons": [{"outputs": [{"name": "a.b", "cosine": 1}, {"name": "c", "cosine": 0.5}]}],
}


def verdict(text):
    return judged(REPORT, parse_requirements(text))["requirements"][0]


@pytest.mark.parametrize(
    ("text", "found", "met"),
    [
        (" recall >= 90% ", [0.9], True),
        ("recall>.9", [0.9], False),
        ("classes.recall>=0.6", [0.5, 0.7], False),
        ("classes.yes.recall==0.5", [0.5], True),
        ("cosine>=0.9", [1, 0.5], False),
        ("outputs.a.b.cosine>=0.9", [1], True),
        ("comparisons[0].outputs[1].cosine<1e0", [0.5], True),
        ("delay_s<5", [None], False),
        ("bottleneck.kind!=sink", ["device"], True),
        ("keeps_up=true", [True], True),
    ],
)
def test_a_figure_is_found_and_every_value_must_pass(text, found, met):
    assert verdict(text) == {"requirement": text, "found": found, "met": met, "problem": None}


def test_what_is_no_figure_is_never_met():
    assert 'Did you mean "cosine"' in verdict("cosin>0")["problem"]
    assert "Add one of: kind, keeps_up" in verdict("bottleneck>0")["problem"]
    assert not judged(REPORT, parse_requirements("cosin>0"))["passed"]


@pytest.mark.parametrize(
    "text", ["recall", "recall>=", "recall>=0,9", "recall=>0.9", ">=1", "a<nan"]
)
def test_a_malformed_one_is_refused(text):
    with pytest.raises(SpecError, match="in quotes"):
        parse_requirements(text)
