"""Reads one picture file, upright and as 8-bit RGB."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from streamer.core.errors import SpecError
from streamer.core.picture import Picture, check_size

# `Image.open` would try these too, but under a limit of its own that is lower than some phones'.
_FORMATS = (JpegImageFile, PngImageFile, BmpImageFile, TiffImageFile, WebPImageFile)


def read_still(path: Path) -> Picture:
    try:
        with path.open("rb") as file:
            for kind in _FORMATS:
                file.seek(0)
                try:
                    image = kind(file)
                except (SyntaxError, OSError):
                    continue
                check_size(*image.size)
                image.load()
                with suppress(SyntaxError):  # a damaged tag is no reason to refuse the picture
                    ImageOps.exif_transpose(image, in_place=True)
                return Picture(np.asarray(_eight_bit(image).convert("RGB")))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise SpecError(
            f"{getattr(error, 'strerror', None) or error}. Check that the file is whole."
        ) from None
    raise SpecError("it is not a JPEG, PNG, BMP, TIFF or WebP picture. Convert it to one.")


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip 16-bit grey to white. It warns of a palette's transparency unless asked."""
    if image.mode in ("F", "I"):
        raise SpecError("its 32-bit values have no fixed range. Save it with 8 or 16 bits.")
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA") if image.mode == "P" else image
