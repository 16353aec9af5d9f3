"""Shell snippets. No shell runs them: they install packages, and name hosts that are not ours."""

import json
import re
import shlex
import shutil
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import soundfile
from typer.main import get_command

from streamer.cli import app
from streamer.cli.loading import load_pipeline
from streamer.config.overrides import parse_setting
from streamer.config.shipped import shipped_pipelines
from streamer.models.builtin import builtin_path
from streamer.tools.outline import outline
from tests.docs.pages import names_the_readers_file
from tests.support import data
from tests.support.pictures import scene, write_picture, write_video
from tests.support.running import audio, one_flow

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
    if any(names_the_readers_file(word) for word in words if word not in ours):
        return
    if name in ("init", "list", "inspect"):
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
    made = {str(word): _stand_in(str(word)) for word in (*inputs, truth) if word}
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


def _stand_in(word):
    """Makes a small file of the kind that the reader would give, and returns its name."""
    source, equals, text = word.rpartition("=")
    if re.match(r"(mic|camera)(:|$)|builtin:|-$", text) or "://" in word:
        return word
    path = Path("given").with_suffix(Path(text).suffix)
    speech, _ = soundfile.read(builtin_path("builtin:keywords_sample"), 3 * data.RATE)
    match path.suffix:
        case "":  # each source reads only its own kind, and a class is a folder
            data.write_sound(path / "yes/1.wav", speech)
            write_picture(path / "goldfish/1.png", scene())
        case ".wav" | ".flac" | ".ogg":
            data.write_sound(path, speech)
        case ".jpg" | ".png":
            write_picture(path, scene())
        case ".mp4":
            write_video(path, [scene()] * 2)
        case ".txt" | ".csv":
            path.write_text("2.0,2.5,yes\n")
        case ".json":
            box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "area": 81}
            picture = {"id": 1, "file_name": "1.png", "width": 160, "height": 120}
            coco = {"images": [picture], "categories": [{"id": 1, "name": "person"}]}
            path.write_text(json.dumps(coco | {"annotations": [box]}))
        case ".msgpack":
            tape = {"type": "msgpack", "path": path, "inputs": ["in"], "fields": ["data"]}
            source_table = audio(data.write_sound("taped.wav", speech))
            one_flow(source_table, sinks={"tape": tape}).run()
        case _:
            pytest.fail(f"there is no stand-in for {word}")
    return f"{source}{equals}{path}"
