"""Every fenced snippet of the manual is run, or else checked against the product."""

import json
import re
from inspect import signature

import pytest

from streamer import Result, load
from streamer.core.findings import Class, Detection, Event
from tests.docs.commands import check_shell
from tests.docs.pages import MANUAL, README, snippets
from tests.docs.programs import check_python
from tests.docs.tables import check_toml
from tests.support.data import ROOT
from tests.support.running import events, results, write_pipeline


def check_records(text):
    """A JSON snippet is records, one to a line, with members that a result has."""
    for record in map(json.loads, text.splitlines()):
        assert record.keys() <= set(Result._fields), record
        for member, kind in (("event", Event), ("classes", Class), ("detections", Detection)):
            parts = record.get(member, [])
            for part in parts if isinstance(parts, list) else [parts]:
                assert part.keys() <= signature(kind).parameters.keys(), part


def check_unit(text):
    """test_documented.py gives the whole unit to systemd."""
    (command,) = re.findall(r"^ExecStart=(.*)", text, re.MULTILINE)
    check_shell(command)


def check_plain(text):
    """Output and diagrams have nothing to run. Code must name its language."""
    assert not re.search(r"^(streamer |pip |python|import |\[\w+\.\w+\]$)", text, re.MULTILINE), (
        text
    )


CHECKS = {
    "toml": check_toml,
    "sh": check_shell,
    "python": check_python,
    "json": check_records,
    "ini": check_unit,
    **dict.fromkeys(["", "text", "mermaid"], check_plain),
}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*arguments, **_):
        pytest.fail(f"a snippet tried to use the network: {arguments}")

    for name in ("socket.connect", "socket.connect_ex", "socket.bind", "getaddrinfo"):
        monkeypatch.setattr(f"socket.{name}", refuse)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        pytest.param(*snippet, id=f"{page.name}-{number}-{snippet.language}")
        for page in MANUAL
        for number, snippet in enumerate(snippets(page), 1)
    ],
)
def test_snippet(language, text, monkeypatch):
    shipped = [path.read_text("utf-8") for path in ROOT.glob("pipelines/*.toml")]
    for name in re.findall(r'(?:env = "|export )(\w+)', "".join([text, *shipped])):
        monkeypatch.setenv(name, "dummy-secret-of-some-length")
    CHECKS[language](text)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("toml", 'stages = [{ type = "trigger", treshold = 1 }]', "treshold"),
        ("toml", '[devices.a]\ntype = "ssh"\nhost = "a.example"\nworkers = "many"', "many"),
        ("toml", '[project.entry-points."streamer.stage"]\na = "b:c"', "streamer.stage"),
        ("sh", "cd a && streamer run mine.toml --inputs a.wav", "--inputs"),
        ("sh", "streamer run keywords.toml --input mic --set flows.spots.mfcc.hop_s=1", "spots"),
        ("sh", "streamer eval keywords.toml --input a/ --require 'acuracy>0'", "acuracy"),
        ("sh", "A=1 python -m streamer check a.toml \\\n  --jsn | head", "--jsn"),
        ("sh", 'pip install ".[all]"', "all"),
        ("sh", "python examples/gone.py", "gone.py"),
        ("sh", "stremer list", "stremer"),
        ("python", "streamer.bench('mine.toml', seconds=5)", "seconds"),
        ("python", "import streamer; streamer.Pipeline(sources={})", "there are none"),
        ("json", '{"flow": "spot", "event": {"name": "yes"}}', "name"),
        ("", "streamer list", "streamer list"),
    ],
)
def test_a_wrong_snippet_fails(language, text, expected):
    with pytest.raises(Exception, match=expected):
        CHECKS[language](text)


def test_the_readmes_pipeline_hears_keywords():
    text = next(text for language, text in snippets(README) if language == "toml")
    pipeline = load(write_pipeline(text), inputs=["builtin:keywords_sample"])
    assert len(events(results(pipeline, "spot"))) >= 5
