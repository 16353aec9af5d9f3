"""Exports timm's ResNet-18 to ONNX, with its labels: python export.py"""

from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo

HERE = Path(__file__).parent

network = timm.create_model("resnet18.a1_in1k", pretrained=True)
model = torch.nn.Sequential(network, torch.nn.Softmax(dim=1)).eval()
torch.onnx.export(
    model,
    (torch.zeros(1, 3, 224, 224),),
    HERE / "resnet18.onnx",
    input_names=["picture"],
    output_names=["scores"],
    external_data=False,
)
(HERE / "labels.txt").write_text("\n".join(ImageNetInfo().label_descriptions()) + "\n", "utf-8")
