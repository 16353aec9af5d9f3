"""Renders text in any script, in whichever font on this machine has its letters."""

import os
import threading
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from streamer.core.errors import SpecError
from streamer.core.packet import Array
from streamer.core.secrets import log

_BUILT_IN = "sans"
_FONT_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    f"{os.environ.get('WINDIR', 'C:/Windows')}/Fonts",
)
_LONGEST = 80
_one_at_a_time = threading.Lock()  # OpenCV's fonts share a cache


@lru_cache(maxsize=1024)
def lettering(text: str, height: int, font: Path | None = None) -> Array:
    """How much ink each pixel has, 0 to 255, in a strip of this height."""
    text = " ".join(text.encode(errors="replace").decode().replace("\0", "").split())[:_LONGEST]
    with _one_at_a_time:
        face = _face(
            str(font) if font else _font_for(frozenset(c for c in text if not c.isascii()))
        )
        return _ink(text, face, height)


def check_font(font: Path) -> None:
    """OpenCV would take any file, and draw nothing."""
    from PIL import ImageFont

    try:
        ImageFont.truetype(font.resolve())
    except OSError:
        raise SpecError(f"{font} is not a font file. Name a .ttf, .ttc or .otf file.") from None


def _ink(text: str, face: cv2.FontFace, height: int) -> Array:
    size, strip = round(height * 0.62), np.zeros((height, height * (len(text) + 1)), np.uint8)
    cv2.putText(strip, text, (2, round(height * 0.74)), (255,), face, size)
    inked = np.flatnonzero(strip.any(axis=0))
    return strip[:, : inked[-1] + 3 if len(inked) else 1].copy()


@cache
def _face(font: str) -> cv2.FontFace:
    return cv2.FontFace(font)


@lru_cache(maxsize=1024)
def _font_for(unusual: frozenset[str]) -> str:
    if not unusual:
        return _BUILT_IN
    best, fewest = _BUILT_IN, len(unusual) + 1
    for font in (_BUILT_IN, *_installed()):
        face = cv2.FontFace(font)
        # OpenCV does not say which letters a font has, but it draws the others as question marks.
        absent = _ink("\U0010fffd", face, 16)
        missing = sum(np.array_equal(_ink(letter, face, 16), absent) for letter in unusual)
        if not missing:
            return font
        best, fewest = (font, missing) if missing < fewest else (best, fewest)
    log.warning(
        f"no font here has all of {''.join(sorted(unusual))}. Install one, such as Debian's "
        "fonts-noto, or give annotate a font."
    )
    return best


def _installed() -> Iterator[str]:
    """Plain, upright faces first."""
    files = [
        file
        for folder in _FONT_FOLDERS
        for file in Path(folder).expanduser().rglob("*")
        if file.suffix.lower() in (".ttf", ".ttc", ".otf")
    ]
    styles = ("bold", "italic", "oblique", "serif", "mono", "light", "math")
    return map(str, sorted(files, key=lambda f: (sum(s in f.name.lower() for s in styles), f)))
