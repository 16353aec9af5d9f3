"""MediaPipe Tasks on OpenCV's frames. It runs under its own Python: TASK MODEL, then a file a line.

For each file it prints CPU seconds, wall seconds and each frame's best label.
"""

import json
import sys
import time

import cv2
import mediapipe as mp
from mediapipe.tasks.python import BaseOptions, vision


def run(task: str, model: str, file: str) -> list[object]:
    options = {"base_options": BaseOptions(model), "running_mode": vision.RunningMode.VIDEO}
    if task == "classify":
        chosen = vision.ImageClassifierOptions(max_results=3, **options)
        runner = vision.ImageClassifier.create_from_options(chosen)
    else:
        chosen = vision.ObjectDetectorOptions(score_threshold=0.5, **options)
        runner = vision.ObjectDetector.create_from_options(chosen)
    cpu, wall = time.process_time(), time.perf_counter()
    capture, labels = cv2.VideoCapture(file), []
    while (frame := capture.read()[1]) is not None:
        image = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
        if task == "classify":
            found = runner.classify_for_video(image, len(labels) * 33).classifications
        else:
            found = runner.detect_for_video(image, len(labels) * 33).detections
        labels.append(found[0].categories[0].category_name if found else None)
    return [time.process_time() - cpu, time.perf_counter() - wall, labels]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(run(*sys.argv[1:], line.strip())), flush=True)
