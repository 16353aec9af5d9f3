"""Scores a flow's detections against boxes in COCO's format, through pycocotools."""

import io
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from streamer.core.batch import Batch
from streamer.core.errors import RunError, SpecError, require
from streamer.core.findings import Detection
from streamer.core.packet import Array
from streamer.core.spec import CUSTOM
from streamer.engine.graph import FlowNode
from streamer.tools import boxes
from streamer.tools.evaluation.scoring import Files, Names, Subject
from streamer.tools.ranking import Worst
from streamer.tools.trial import Report, spot, warn

LARGEST_BYTES = 1 << 28
#: The boxes that count when the worst pictures are chosen. AP takes them all.
SURE_SCORE = 0.5
_FIGURES = ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ar1", "ar10", "ar100")
_Number = Annotated[float, Field(ge=-1e12, le=1e12)]
_Size = Annotated[float, Field(ge=0, le=1e12)]


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Category(BaseModel):
    id: int | str
    name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: tuple[_Number, _Number, _Size, _Size]
    area: _Size | None = None
    iscrowd: bool = False


class Instances(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_instances(path: Path) -> Instances:
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise SpecError(f"{path} is over 256 MB, the limit for COCO JSON. Split it.")
        truth = Instances.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise SpecError(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part} " for part in first["loc"][:3]).strip()
        raise SpecError(
            f"{path} is not COCO JSON: {place}{': ' * bool(place)}{first['msg']}. It needs images, "
            "categories, and annotations whose bbox is x, y, width and height."
        ) from None
    images, categories = ({each.id for each in kind} for kind in (truth.images, truth.categories))
    if len(images) < len(truth.images) or len(categories) < len(truth.categories):
        raise SpecError(f"{path}: two images, or two categories, have one id. Give each its own.")
    for number, each in enumerate(truth.annotations):
        if each.image_id not in images or each.category_id not in categories:
            raise SpecError(
                f"{path}: annotation {number} is of image {each.image_id} and category "
                f"{each.category_id}, and the file does not list both. Add what is missing."
            )
    return truth


class CocoScorer:
    def __init__(self, subject: Subject, path: Path, figures: Report) -> None:
        if subject.spec.members.isdisjoint({"detections", CUSTOM}):
            raise SpecError(
                f'COCO JSON scores boxes, and flow "{subject.flow}" has no detect stage.'
            )
        self._coco = require("pycocotools.coco", "coco").COCO
        self._evaluation = require("pycocotools.cocoeval", "coco").COCOeval
        self._subject, self._figures, truth = subject, figures, read_instances(path)
        finder, files = Files(subject.files), dict[int | str, str]()
        for image in truth.images:
            if file := finder.find(image.file_name, str(path)):
                files[image.id] = file
        if not files:
            raise SpecError(f"{path} lists none of the input's files. Check --input.")
        if len(set(files.values())) < len(files):
            raise SpecError(f"{path} lists two images under one input's name. Check --input.")
        #: Each file's number, and its true boxes.
        self._numbers = {file: number for number, file in enumerate(files.values(), 1)}
        self._truth = defaultdict[str, list[tuple[str, _Annotation]]](list)
        # A custom stage that does not say what it finds is taken to know every category.
        self._names = names = Names(subject.reported or (each.name for each in truth.categories))
        labels = {each.id: names.find(each.name) for each in truth.categories}
        spelled, lacking = {each.id: each.name for each in truth.categories}, Counter[str]()
        for each in truth.annotations:
            if each.image_id in files and (label := labels[each.category_id]):
                self._truth[files[each.image_id]].append((label, each))
            elif each.image_id in files:
                lacking[spelled[each.category_id]] += 1
        if not self._truth:
            raise names.none_known(f"no box that {path} has for these pictures")
        names.report_lacking(lacking, "boxes", figures)
        if unlisted := len(subject.files) - len(files):
            warn(figures, f"left out, as {path} does not list them: {unlisted} of the files.")
        known = dict.fromkeys(label for label in labels.values() if label)
        self._ids = {label: number for number, label in enumerate(known, 1)}
        self._seen, self._worst, self._lock = set[str](), Worst(), Lock()
        #: Image, x, y, width, height, score and category, of one box after another.
        self._found = array("d")

    def flows(self) -> Mapping[str, FlowNode]:
        return self._subject.watched_by(self._see)

    def _see(self, batch: Batch) -> None:
        file = batch.origin.file
        if file is None or file not in self._numbers or not len(batch.data):
            return
        with self._lock:
            if file in self._seen:
                raise SpecError("COCO JSON is for pictures, and this has several frames.")
            self._seen.add(file)
            found = [
                each._replace(label=label)
                for each in batch.findings[0].detections or ()
                if (label := self._names.find(each.label)) in self._ids and label
            ]
            for each in found:
                x1, y1, x2, y2 = each.box
                box = (x1, y1, x2 - x1, y2 - y1)
                self._found.extend((self._numbers[file], *box, each.score, self._ids[each.label]))
            self._rank(batch, file, [each for each in found if each.score >= SURE_SCORE])

    def _rank(self, batch: Batch, file: str, sure: list[Detection]) -> None:
        true = [
            Detection(0, label, 1, (x, y, x + width, y + height))
            for label, each in self._truth.get(file, ())
            if not each.iscrowd
            for x, y, width, height in [each.bbox]
        ]
        right = len(boxes.matched(true, sure))
        entry = {"missed": len(true) - right, "false": len(sure) - right}
        if wrong := sum(entry.values()):
            drawn = {"drawn": [boxes.listed(true), boxes.listed(sure)]}
            self._worst.offer(wrong, lambda: spot(batch.origin, 0.0) | entry | drawn)

    def report(self, statistics: Mapping[str, Any]) -> Report:
        true = [(file, *each) for file in sorted(self._seen) for each in self._truth.get(file, ())]
        if not true:
            raise RunError("no picture that has a box could be read, so nothing was scored.")
        found = np.array(self._found).reshape(-1, 7)
        if len(found) and (least := found[:, 5].min()) > 0.3:
            warn(
                self._figures,
                f"no box scores under {least:.2f}. Published AP counts weak boxes too: to compare "
                f"with it, add --set flows.{self._subject.flow}.detect.threshold=0.05.",
            )
        with redirect_stdout(io.StringIO()):
            stats, precision = self._evaluated(true, found)
        counts = Counter(label for _, label, each in true if not each.iscrowd)
        classes = [
            {"label": label, "boxes": counts[label], "ap": float(precision[:, :, i].mean())}
            | {"ap50": float(precision[0, :, i].mean())}
            for i, label in enumerate(self._ids)
            if counts[label]
        ]
        curve = precision[0][:, [i for i, label in enumerate(self._ids) if counts[label]]]
        return {
            "kind": "boxes",
            "files": len(self._seen),
            "boxes": len(true),
            "detections": len(found),
            **{name: None if v < 0 else float(v) for name, v in zip(_FIGURES, stats, strict=False)},
            "classes": classes,
            "precision50": curve.mean(axis=1).round(4).tolist() if classes else [],
            "worst": self._worst.listed(),
        }

    def _evaluated(
        self, true: list[tuple[str, str, _Annotation]], found: Array
    ) -> tuple[Array, Array]:
        """COCO's summary, and the precision by overlap, recall and class."""
        truth = self._dataset(
            [
                (self._numbers[file], self._ids[label], each.bbox, each.area, each.iscrowd, 1.0)
                for file, label, each in true
            ]
        )
        given = self._dataset(
            [(int(row[0]), int(row[6]), row[1:5], None, False, row[5]) for row in found.tolist()]
        )
        evaluation = self._evaluation(truth, given, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats, evaluation.eval["precision"][..., 0, -1]

    def _dataset(self, rows: list[Any]) -> Any:
        annotations = [
            {"id": number, "image_id": image, "category_id": category, "bbox": list(box)}
            | {"area": area or box[2] * box[3], "iscrowd": int(crowd), "score": score}
            for number, (image, category, box, area, crowd, score) in enumerate(rows, 1)
        ]
        coco = self._coco()
        coco.dataset = {
            "images": [{"id": self._numbers[file]} for file in self._seen],
            "categories": [{"id": number} for number in self._ids.values()],
            "annotations": annotations,
        }
        coco.createIndex()
        return coco
