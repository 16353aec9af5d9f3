"""Windows of a source's own samples."""

from dataclasses import dataclass
from math import prod
from typing import Annotated

from streamer.core.options import NonNegative, Positive
from streamer.core.packet import Array
from streamer.core.spec import Shape, Spec, TensorSpec
from streamer.core.stage import Context
from streamer.stages.windowing import TailOption, Windowing, items_in, strided


@dataclass(kw_only=True)
class Window(Windowing):
    """Cuts sound or sensor samples into windows."""

    length_s: Annotated[Positive, "The length of a window, without its context."]
    hop_s: Annotated[Positive | None, "From one window to the next. By default, its length."] = None
    context_s: Annotated[NonNegative, "Earlier samples put in front; zeros at the start."] = 0.0
    tail: TailOption = "pad"

    def bind(self, spec: Spec, context: Context) -> Spec:
        data = spec.data
        length = items_in("length_s", self.length_s, data)
        hop = items_in("hop_s", self.hop_s or self.length_s, data)
        earlier = items_in("context_s", self.context_s, data)

        def advise(wanted: Shape) -> str:
            items, odd = divmod(prod(wanted), prod(data.shape))
            if odd or items <= earlier or items == length + earlier:
                return ""
            return f"Set length_s = {(items - earlier) / data.rate_hz:g}."

        tensor = TensorSpec("window", (earlier + length, *data.shape), data.dtype)
        windows = self._bind_windows(spec, tensor, length, hop, earlier)
        # Custom code can change the shape of arrays, but not of sound.
        return windows.replace(advise=advise, exact=spec.exact or data.kind == "sound")

    def _tensor(self, items: Array, count: int) -> Array:
        return strided(items, (count, self._hop), (self._context + self._length, 1))
