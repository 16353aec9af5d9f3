"""H.264 into a model: streamer, decode + invoke alone, and the usual OpenCV loop."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import cv2
from ai_edge_litert.interpreter import Interpreter

import streamer
from benchmarks.measuring import ROOT, SHARED, interleaved, spread

CLIPS = {"720p": "highway_720p.mp4", "1080p": "phone_dog_1080p.mp4"}
#: The shipped pipeline that runs each model.
MODELS = {
    "classify": "mobilenet_v2_1.0_224_quant.tflite",
    "detect": "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite",
}


def repeated(clip: str, path: Path, times: int) -> int:
    """Repeats a short clip without re-encoding it. Returns the number of frames."""
    frames = offset = 0
    with av.open(path, "w") as out:
        for _ in range(times):
            with av.open(SHARED / "data/video" / CLIPS[clip]) as source:
                given = source.streams.video[0]
                stream = out.streams[0] if frames else out.add_stream_from_template(given)
                for packet in source.demux(given):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        packet.stream = stream
                        out.mux(packet)
                        frames += 1
                offset += given.duration
    return frames


def floor(model: Interpreter, file: Path) -> None:
    with av.open(file) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            model.invoke()


def opencv_loop(model: Interpreter, file: Path) -> None:
    (given,), outputs = model.get_input_details(), model.get_output_details()
    capture = cv2.VideoCapture(str(file))
    while (frame := capture.read()[1]) is not None:
        small = cv2.resize(frame, tuple(given["shape"][2:0:-1]))
        model.set_tensor(given["index"], cv2.cvtColor(small, cv2.COLOR_BGR2RGB)[None])
        model.invoke()
        for output in outputs:
            model.get_tensor(output["index"])


def cpu_and_wall(work: Callable[[], object]) -> tuple[float, float]:
    began = time.process_time(), time.perf_counter()
    work()
    return time.process_time() - began[0], time.perf_counter() - began[1]


def report(folder: Path) -> None:
    print("| Work | CPU / floor | Frames a second | OpenCV loop's | Ratio |\n|---|---|---|---|---|")
    for clip in CLIPS:
        frames = repeated(clip, file := folder / f"{clip}.mp4", 4)
        for name, model_file in MODELS.items():
            model = Interpreter(str(SHARED / "models" / model_file), num_threads=1)
            model.allocate_tensors()
            pipeline = streamer.load(
                ROOT / f"pipelines/{name}.toml", inputs=[file], output=folder / "out.jsonl"
            )
            jobs = {
                "floor": partial(floor, model, file),
                "streamer": pipeline.run,
                "opencv": partial(opencv_loop, model, file),
            }
            found = interleaved({key: partial(cpu_and_wall, job) for key, job in jobs.items()}, 3)
            (bare_cpu, _), (cpu, wall), (_, their_wall) = (each.T for each in found.values())
            print(
                f"| {clip}, {name} | {spread(cpu / bare_cpu)} | {frames / wall.mean():.0f} "
                f"| {frames / their_wall.mean():.0f} | {spread(their_wall / wall)} |",
                flush=True,
            )
