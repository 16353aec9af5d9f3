"""Keywords in a stream, and false events in read speech: the built-in model and two published."""

from collections import defaultdict
from pathlib import Path

import soundfile

import streamer
from benchmarks.measuring import RATE, ROOT, SHARED
from streamer.tools.spotting import Mark, score_spotting
from tests.support.data import shuffled_keywords, stages_of

PIPELINE = ROOT / "pipelines/keywords.toml"
WORDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]
THRESHOLDS = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95]
#: Each model's preset, file and labels.
MODELS = {
    "builtin:keywords": ("arm_kws", "builtin:keywords", None),
    "kws_ref_model": (
        "mlperf",
        SHARED / "models/kws_ref_model.tflite",
        SHARED / "models/kws_ref_labels.txt",
    ),
    "ds_cnn_s": (
        "arm_kws",
        SHARED / "models/ds_cnn_s_quantized.tflite",
        SHARED / "models/arm_kws_labels.txt",
    ),
}


def events_by_threshold(model: str, file: Path) -> dict[str, list[streamer.Result]]:
    """The shipped pipeline, with its scores fanned out to a trigger for each threshold."""
    (preset, path, labels), found = MODELS[model], defaultdict(list)
    *scoring, trigger = stages_of(PIPELINE, "spot")
    flows = {
        str(threshold): {"inputs": ["scores"], "stages": [trigger | {"threshold": threshold}]}
        for threshold in THRESHOLDS
    }
    streamer.Pipeline(
        sources={"speech": {"type": "audio_file", "path": file}},
        models={"words": {"path": path, "labels": labels}},
        flows={
            "scores": {
                "inputs": ["speech"],
                "stages": [scoring[0] | {"preset": preset}, *scoring[1:]],
            }
        }
        | flows,
        sinks={
            "note": {
                "type": lambda result: found[result.flow].append(result),
                "inputs": list(flows),
            }
        },
    ).run()
    return found


def report(folder: Path) -> None:
    (stream, spoken), speech = shuffled_keywords(WORDS), SHARED / "data/speech/false_alarm_test.ogg"
    truth = [Mark(word, start, start + 1) for word, start in spoken]
    soundfile.write(folder / "words.wav", stream, RATE)
    print("| Model | Threshold | Spotted | Worst word | Wrong word | False events an hour |")
    print("|---|---|---|---|---|---|")
    for model in MODELS:
        on_words, on_speech = (
            events_by_threshold(model, f) for f in (folder / "words.wav", speech)
        )
        for threshold in map(str, THRESHOLDS):
            words = score_spotting(on_words[threshold], truth, len(stream) / RATE)
            false = score_spotting(on_speech[threshold], [], soundfile.info(speech).duration)
            worst = min(words.recall_by_label, key=words.recall_by_label.get)
            print(
                f"| {model} | {threshold} | {words.recall:.1%} "
                f"| {worst} {words.recall_by_label[worst]:.0%} | {words.wrong:.1%} "
                f"| {false.false_per_hour:.0f} |"
            )
