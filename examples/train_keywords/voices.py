"""Text to 16 kHz speech with a Piper voice, which is downloaded on first use."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

from corpus import RATE_HZ, Floats


class Voice:
    """One speaker. The same seed and the same calls give the same takes."""

    def __init__(self, name: str, seed: int) -> None:
        locale, speaker, quality = name.split("-")
        stem = f"{locale[:2]}/{locale}/{speaker}/{quality}/{name}"
        model = hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx")
        config = Path(hf_hub_download("rhasspy/piper-voices", f"{stem}.onnx.json"))
        onnxruntime.disable_telemetry_events()
        onnxruntime.set_seed(seed)  # Piper draws its noise inside the graph
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._piper = PiperVoice(
            session=onnxruntime.InferenceSession(model, options),
            config=PiperConfig.from_dict(json.loads(config.read_text(encoding="utf-8"))),
        )

    def say(self, text: str, slowness: float = 1.0) -> Floats:
        """Speaks `text` as a sentence: without a full stop, Piper slurs a single word."""
        config = SynthesisConfig(length_scale=slowness, volume=0.5)
        chunks = [chunk.audio_float_array for chunk in self._piper.synthesize(f"{text}.", config)]
        samples = soxr.resample(np.concatenate(chunks), self._piper.config.sample_rate, RATE_HZ)
        return np.asarray(samples, np.float32)
