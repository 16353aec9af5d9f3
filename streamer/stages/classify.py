"""The best classes of each window or frame."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamer.core.batch import Batch
from streamer.core.findings import Class
from streamer.core.options import Count, TensorOption
from streamer.core.spec import Spec
from streamer.core.stage import Context, Stage
from streamer.stages.scores import Scores


@dataclass(kw_only=True)
class Classify(Stage):
    """Writes `classes`, best first. Ties go to the lower id."""

    top_k: Annotated[Count, "The most classes to give."] = 1
    threshold: Annotated[float | None, "Leave out classes that score less."] = None
    tensor: TensorOption = None

    def bind(self, spec: Spec, context: Context) -> Spec:
        self._scores = Scores(spec, self.tensor)
        return spec.adding_for_rows("classes")

    def process(self, batch: Batch) -> Batch:
        if not len(batch.rows):
            return batch
        scores = self._scores.of(batch).astype(np.float32, copy=False)
        ids = np.argsort(-scores, axis=1, kind="stable")[:, : self.top_k]
        best = np.take_along_axis(scores, ids, axis=1)
        kept = best >= np.float32(-np.inf if self.threshold is None else self.threshold)
        labels, shown = self._scores.labels, best.astype(np.float64).round(6)
        classes = (
            tuple(Class(i, labels[i], score) for i, score in zip(row[:n], values[:n], strict=True))
            for row, values, n in zip(
                ids.tolist(), shown.tolist(), kept.sum(axis=1).tolist(), strict=True
            )
        )
        return batch.with_row_findings("classes", classes)
