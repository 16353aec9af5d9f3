"""What differs from chip to chip, and the NPU's ways of laying out a tensor."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamer.core.errors import SpecError


@dataclass(frozen=True)
class Packing:
    """In a name such as 4W4C8B, a group is 4 columns by 4 channels, of 8 bits each."""

    name: str
    columns: int = 1
    channels: int = 1
    dtype: str = "int8"
    #: Whether each 16 values are stored as their low bytes, and then their high bytes.
    split: bool = False


PACKINGS = {
    packing.name: packing
    for packing in (
        Packing("4W4C8B", 4, 4),
        Packing("1W16C8B", 1, 16),
        Packing("1W16C8B_CH_COMPACT"),
        Packing("16W1C8B", 16),
        Packing("8W1C16B", 8, dtype="int16"),
        Packing("4W4C8BHL", 4, 4, "int16", split=True),
        Packing("1W16C8BHL", 1, 16, "int16", split=True),
        Packing("1W16C8BHL_CH_COMPACT", dtype="int16", split=True),
        Packing("16W1C8BHL", 16, 1, "int16", split=True),
        Packing("RAW8"),
        Packing("RAW16", dtype="int16"),
        Packing("RAW_FLOAT", dtype="float32"),
    )
}


@dataclass(frozen=True, eq=False)
class Chip:
    name: str
    #: USB product ids, the current one first.
    products: tuple[int, ...]
    #: Each layout, by this chip's number for it.
    formats: Mapping[int, str]
    #: The version that the protocol was recorded with.
    firmware: str
    #: Whether it runs Linux, and so takes a NEF as a whole. Support for these is experimental.
    linux: bool = False

    def __str__(self) -> str:
        return self.name

    def packing(self, number: int) -> Packing:
        if number not in self.formats:
            raise SpecError(
                f"it has a tensor in layout {number}, which is unknown for the {self}. "
                f"Compile the model with one of: {', '.join(self.formats.values())}."
            )
        return PACKINGS[self.formats[number]]

    def number_of(self, packing: Packing) -> int:
        return next(number for number, name in self.formats.items() if name == packing.name)


_PLAIN = {100: "RAW8", 101: "RAW16", 102: "RAW_FLOAT"}
_NEWER = {2: "4W4C8B", 3: "4W4C8BHL", 4: "16W1C8B", 5: "16W1C8BHL", 6: "8W1C16B", **_PLAIN}
_COMPACT = {0: "1W16C8B_CH_COMPACT", 1: "1W16C8BHL_CH_COMPACT"}

KL520 = Chip("KL520", (0x0100,), {16: "4W4C8B", 8: "16W1C8B"}, "2.2.0")
KL720 = Chip(
    "KL720",
    (0x0720, 0x0200),
    {0: "1W16C8B", 2: "1W16C8BHL", 4: "4W4C8B", 5: "16W1C8B", 6: "8W1C16B", **_PLAIN},
    "2.2.0",
)
KL630 = Chip("KL630", (0x0630,), {0: "1W16C8B", 1: "1W16C8BHL", **_NEWER}, "1.3.0", linux=True)
KL730 = Chip(
    "KL730", (0x0732,), {8: "1W16C8B", 9: "1W16C8BHL", **_COMPACT, **_NEWER}, "1.3.0", linux=True
)

CHIPS = {chip.name: chip for chip in (KL520, KL720, KL630, KL730)}
#: By Kneron's own numbers, which include chips that streamer does not drive.
CHIP_NAMES = {1: "KL520", 2: "KL720", 3: "KL530", 4: "KL730", 5: "KL630", 6: "KL540"}
CHIP_NUMBERS = {name: number for number, name in CHIP_NAMES.items()}


def chip_numbered(number: int) -> Chip:
    if (name := CHIP_NAMES.get(number, f"chip numbered {number}")) not in CHIPS:
        raise SpecError(f"it is for a {name}. Compile the model for one of: {', '.join(CHIPS)}.")
    return CHIPS[name]


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
