import re
import shutil
import subprocess
import sys

import pytest

from docs.write_reference import PAGE, reference
from streamer import load
from tests.support.data import ROOT
from tests.support.running import events, results, write_pipeline

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")]


def snippets(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("code", snippets(ROOT / "docs/python.md", "python"), ids=lambda code: "")
def test_python_snippets_run(code):
    shutil.copytree(ROOT / "pipelines", "pipelines")
    assert subprocess.run([sys.executable, "-c", code], timeout=50).returncode == 0


def test_the_readmes_pipeline_hears_keywords():
    pipeline = load(
        write_pipeline(snippets(PAGES[0], "toml")[0]), inputs=["builtin:keywords_sample"]
    )
    assert len(events(results(pipeline, "spot"))) >= 5


def test_the_reference_is_current():
    assert PAGE.read_text("utf-8") == reference(), "run python docs/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
