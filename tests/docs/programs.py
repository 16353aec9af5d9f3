"""Python snippets."""

import ast
import inspect
import shutil

import streamer
from tests.docs.readers_files import input_like, provide
from tests.support.data import ROOT


def check_python(text):
    """Runs it. If it needs hardware or a host, matches its calls to our signatures."""
    tree = ast.parse(text)
    values = [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    if not provide(values) or any("://" in value for value in values):
        _match_signatures(tree)
        return
    shutil.copytree(ROOT / "pipelines", "pipelines")
    for keyword in ast.walk(tree):
        if isinstance(keyword, ast.keyword) and keyword.arg in ("inputs", "truth"):
            keyword.value.value = input_like(keyword.value.value)
    exec(compile(tree, "snippet", "exec"), {"__name__": "__main__"})


def _match_signatures(tree):
    names = {"streamer": streamer}
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            exec(ast.unparse(node), names)
    calls = [
        (ast.unparse(node.func), node) for node in ast.walk(tree) if isinstance(node, ast.Call)
    ]
    known = [(name, call) for name, call in calls if name.partition(".")[0] in names]
    assert known, "it can be neither run nor checked"
    for name, call in known:
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        inspect.signature(eval(name, names)).bind(*call.args, **keywords)
