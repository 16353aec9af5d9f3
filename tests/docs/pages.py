"""The manual's pages, and the fenced snippets in them."""

import re
import textwrap
from typing import NamedTuple

from tests.support.data import ROOT

README = ROOT / "README.md"
MANUAL = [README, *sorted(ROOT.glob("docs/*.md"))]


class Snippet(NamedTuple):
    language: str
    text: str


def snippets(page):
    fenced = r"^( *)```(.*?)\n(.*?)^\1```"
    found = re.findall(fenced, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [Snippet(language.strip(), textwrap.dedent(text)) for _, language, text in found]
