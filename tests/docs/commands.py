"""Shell snippets. No shell runs them: they install packages, and name hosts that are not ours."""

import re
import shlex
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.main import get_command

from streamer.cli import app
from streamer.cli.loading import load_pipeline
from streamer.config.overrides import parse_setting
from streamer.config.shipped import shipped_pipelines
from streamer.tools.outline import outline
from tests.docs.readers_files import input_like, provide
from tests.support import data

CLI = get_command(app)
PROJECT = tomllib.loads((data.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
HAVE_MODELS = (data.SHARED / "models").is_dir()
OUR_FOLDERS = ("pipelines/", "examples/", "tests/", "benchmarks/", "docs/", ".ci/")
#: Of a line that starts one of these, only the quoting and any path of ours are checked.
OTHER_PROGRAMS = {
    *("apt", "cd", "curl", "export", "git", "install", "journalctl", "mosquitto_sub", "mypy"),
    *("nats-server", "pytest", "ruff", "source", "ssh", "systemctl", "useradd", "usermod"),
}
#: The parts that need no hardware and no network.
LOCAL = {"audio_file", "video_file", "image_file", "tensor_file", "litert", "onnx"}
LOCAL |= {"console", "jsonl", "csv", "msgpack", "video", "snapshot", "clip"}


def check_shell(text):
    for program, *words in commands_in(text):
        for word in (program, *words):
            assert not word.startswith(OUR_FOLDERS) or (data.ROOT / word).exists(), word
        name = Path(program).name
        if name == "streamer":
            _streamer(*words)
        elif name == "pip":
            for extras in re.findall(r"\[(.*?)\]", " ".join(words)):
                assert set(extras.split(",")) <= PROJECT["optional-dependencies"].keys(), extras
        elif words[:2] == ["-m", "streamer"]:
            _streamer(*words[2:])
        elif name in ("python", "python3"):
            assert words[0] != "-m" or find_spec(words[1]), words[1]
        else:
            unknown = f"nothing checks {name}. If it is meant, add it to OTHER_PROGRAMS"
            assert name in OTHER_PROGRAMS or program.startswith(OUR_FOLDERS), unknown


def commands_in(text):
    """The words of each command, without its redirections, variables or sudo."""
    for line in re.sub(r"\\\n|\$\(.*\)", " ", text).splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = shlex.join(lexer)
        for command in re.split(r" '(?:&&|\|\|?|;|&)'(?: |$)", words):
            command = re.sub(r"^(?:sudo (?:-u \S+ )?|\w+=\S* )*| '[<>]+' .*", "", command)
            if command:
                yield shlex.split(command)


def _streamer(name, *words):
    """Parses the line; checks its pipeline, if we have it; and runs it, if it is all local."""
    command = CLI.commands[name]
    given = command.make_context(name, list(words)).params
    for setting in given.get("settings") or ():
        parse_setting(setting)
    ours = [f"{each}.toml" for each in shipped_pipelines()] + ["snippet.toml"]
    written = [str(given.get(option)) for option in ("save_inputs", "output")]
    if not provide(word for word in words if word not in ours + written):
        return
    if name in ("init", "list", "inspect", "convert") or str(given.get("file")).endswith(".tflite"):
        assert not command.main(words, standalone_mode=False)
    elif str(given.get("file")).endswith(".toml") and name != "serve":
        _try_pipeline(command, list(words), given)


def _try_pipeline(command, words, given):
    file = Path(given["file"])
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shipped_pipelines().get(file.stem, data.ROOT / file), file)
    tables = tomllib.loads(file.read_text("utf-8"))
    files = [table for kind in ("models", "sources") for table in tables.get(kind, {}).values()]
    if any(not str(table.get("path", "builtin:")).startswith("builtin:") for table in files):
        return  # the pipeline itself names a file of the reader's
    if any("url" in table for table in tables.get("models", {}).values()) and not HAVE_MODELS:
        pytest.skip(f"needs the real models in {data.SHARED} (set STREAMER_TEST_DATA)")

    inputs, truth = given["inputs"] or (), given.get("truth")
    made = {str(word): input_like(str(word)) for word in (*inputs, truth) if word}
    inputs = [made[word] for word in inputs]
    found = outline(
        load_pipeline(file, inputs, given.get("output"), given["settings"], given.get("web"))
    )
    words = [made.get(word, word) for word in words]
    if (
        {part["type"] for kind in ("sources", "models", "sinks") for part in found[kind]} <= LOCAL
        and not any(source["live"] for source in found["sources"])
        and not any(re.search(r"^[/~]|=[/~]|://|devices\.|\.loop=", word) for word in words)
        and "devices" not in tables
        and "-" not in inputs
    ):
        # A requirement is written for the reader's data, so ours may miss it.
        allowed = (None, 0, 3) if given.get("require") else (None, 0)
        assert command.main(words, standalone_mode=False) in allowed, words
