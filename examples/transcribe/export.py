"""Exports facebook/wav2vec2-base-960h (Apache-2.0) to ONNX, with its alphabet.

pip install torch transformers onnx onnxscript
python examples/transcribe/export.py [FOLDER]
"""

import sys
from pathlib import Path

import torch
from transformers import AutoTokenizer, Wav2Vec2ForCTC

NAME = "facebook/wav2vec2-base-960h"


class Transcriber(torch.nn.Module):
    """The model, behind the normalisation that it was trained with."""

    def __init__(self) -> None:
        super().__init__()
        self.model = Wav2Vec2ForCTC.from_pretrained(NAME)

    def forward(self, samples: torch.Tensor) -> torch.Tensor:
        centred = samples - samples.mean()
        return self.model(centred / torch.sqrt(centred.square().mean() + 1e-7)).logits


def export(folder: Path) -> None:
    torch.onnx.export(
        Transcriber().eval(),
        (torch.randn(1, 16000),),
        folder / "wav2vec2.onnx",
        input_names=["samples"],
        output_names=["letters"],
        dynamic_shapes=[{1: "length"}],
        external_data=True,
    )
    ids = AutoTokenizer.from_pretrained(NAME).get_vocab()
    (folder / "alphabet.txt").write_text("\n".join(sorted(ids, key=ids.get)) + "\n")


if __name__ == "__main__":
    export(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
