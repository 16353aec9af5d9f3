"""The three ways in which a NEF describes a model's tensors. Damage raises one of `DAMAGED`."""

import struct
from collections.abc import Iterator

import numpy as np

from streamer.backends.kneron.chips import KL520, KL720, PACKINGS, Chip
from streamer.backends.kneron.tensor import Tensor
from streamer.core.spec import squeezed
from streamer.models.budget import Budget
from streamer.models.flatbuffer import Table

#: A model's inputs and outputs, in the compiler's order.
Sides = tuple[tuple[Tensor, ...], tuple[Tensor, ...]]

MOST_TENSORS, MOST_AXES, LONGEST_NAME = 256, 16, 1024
#: Scales, nodes and buffers, in one file. Its size is no bound, as every tensor can share one list.
MOST_VALUES = 100_000
#: The KL730's numbers for types.
NUMBER_TYPES = dict(enumerate(["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4"], 1)) | {
    11: "f8"
}

_OUTPUT, _INPUT = 2, 5
_NODE_WORDS = {0: 2, 1: 15, _OUTPUT: 12, 3: 11, 4: 8, _INPUT: 9}


def is_old(setup: bytes) -> bool:
    return setup.startswith(struct.pack("<I", 0x8EB5A462))


def read_setup(chip: Chip, setup: bytes, budget: Budget) -> Sides:
    if is_old(setup):
        return _old(chip, setup, budget)
    root = Table.root(setup)
    if root.number(0, "I", 19840308) != 19840308:
        raise ValueError("a model's setup is of no known kind")
    return (
        tuple(_setup_tensor(chip, table, budget) for table in _listed(root, 2)),
        tuple(_setup_tensor(chip, table, budget) for table in _listed(root, 3)),
    )


def read_kne(chip: Chip, header: Table, budget: Budget) -> Sides:
    return (
        tuple(_kne_tensor(chip, table, budget) for table in _listed(header, 1)),
        tuple(_kne_tensor(chip, table, budget) for table in _listed(header, 2)),
    )


def part(table: Table, slot: int) -> Table:
    if (found := table.table(slot)) is None:
        raise ValueError("a part is missing")
    return found


def name_of(table: Table) -> str:
    if len(name := table.text(0)) > LONGEST_NAME:
        raise ValueError(f"a name has {len(name):,} characters")
    return name


def read_numbers(data: bytes, kind: int, count: int, offset: int = 0) -> tuple[float, ...]:
    if kind == 10:  # bfloat16 is the upper half of a float32
        halves = np.frombuffer(data, "u2", count, offset)
        return tuple((halves.astype("u4") << 16).view("f4").tolist())
    if kind not in NUMBER_TYPES:
        raise ValueError(f"numbers are of an unknown type, {kind}")
    return tuple(np.frombuffer(data, NUMBER_TYPES[kind], count, offset).tolist())


def _listed(table: Table, slot: int) -> list[Table]:
    if not 0 < len(tables := table.tables(slot)) <= MOST_TENSORS:
        raise ValueError(f"a model claims {len(tables):,} inputs or outputs")
    return tables


def _axes(table: Table, slot: int, kind: str = "i") -> tuple[int, ...]:
    if len(numbers := table.numbers(slot, kind)) > MOST_AXES:
        raise ValueError(f"a tensor claims {len(numbers):,} axes")
    return numbers


def _old(chip: Chip, setup: bytes, budget: Budget) -> Sides:
    inputs, outputs = dict[int, Tensor](), dict[int, Tensor]()
    if chip is KL520:
        h, w, c, radix, output_count = struct.unpack_from("<28x3I24xiI", setup)
        inputs[0] = Tensor.in_groups(chip, "", PACKINGS["4W4C8B"], (1, c, h, w), (radix,), (1.0,))
        input_count = 1
    elif chip is KL720:
        input_count, output_count = struct.unpack_from("<52x2I", setup)
    else:
        raise ValueError(f"a model's setup is of a kind that the {chip} never had")
    if not (0 < input_count <= MOST_TENSORS and 0 < output_count <= MOST_TENSORS):
        raise ValueError(f"a model claims {input_count:,} inputs and {output_count:,} outputs")
    for kind, at in _nodes(chip, setup):
        budget.spend(1)
        if kind == _INPUT:
            index, form, h, w, c, radix = struct.unpack_from("<4x5I8xi", setup, at)
            side, scale = inputs, 1.0
        elif kind == _OUTPUT:
            form, h, w, c, index, radix, scale = struct.unpack_from("<8xI12x4Iif", setup, at)
            side = outputs
        else:
            continue
        if index >= MOST_TENSORS:
            raise ValueError(f"a tensor claims the index {index:,}")
        packing = chip.packing(form)
        side[index] = Tensor.in_groups(chip, "", packing, (1, c, h, w), (radix,), (scale,))
    if (sorted(inputs), sorted(outputs)) != ([*range(input_count)], [*range(output_count)]):
        raise ValueError("a model's setup lacks a tensor")
    return tuple(inputs[i] for i in sorted(inputs)), tuple(outputs[i] for i in sorted(outputs))


def _nodes(chip: Chip, setup: bytes) -> Iterator[tuple[int, int]]:
    """Each node's kind and position."""
    at, words = (72, _NODE_WORDS | {1: 53}) if chip is KL520 else (60, _NODE_WORDS)
    (stated_end,) = struct.unpack_from("<I", setup, 8)
    end = stated_end if at < stated_end < len(setup) else len(setup)
    while at < end:
        (kind,) = struct.unpack_from("<I", setup, at)
        if kind not in words:
            raise ValueError(f"a model's setup has a node of unknown kind {kind}")
        yield kind, at
        at += 4 * words[kind]


def _setup_tensor(chip: Chip, table: Table, budget: Budget) -> Tensor:
    npu_shape, axes = _axes(table, 2), _axes(table, 7)
    if len(npu_shape) != 4:
        raise ValueError(f"a tensor claims {len(npu_shape)} axes")
    pairs = part(table, 4).tables(0)
    budget.spend(len(pairs))
    tensor = Tensor.in_groups(
        chip,
        name_of(table),
        chip.packing(table.number(1, "I")),
        npu_shape,
        tuple(pair.number(1, "i") for pair in pairs),
        tuple(pair.number(0, "f") for pair in pairs),
    )
    shape = _axes(table, 3)
    # The axis map is trusted only where the two shapes bear it out.
    if (
        len(set(axes) & {0, 1, 2, 3}) == len(axes)
        and shape == tuple(npu_shape[axis] for axis in axes) != ()
        and len(squeezed(shape)) == len(squeezed(npu_shape))
    ):
        return tensor.transposed(axes)
    return tensor.reshaped(shape)


def _kne_tensor(chip: Chip, table: Table, budget: Budget) -> Tensor:
    fixed = part(table, 7)
    radix, packed = fixed.numbers(0, "b"), fixed.content(1)
    budget.spend(max(len(radix), len(packed) // 4))
    scale = read_numbers(packed, fixed.number(3, "b"), fixed.number(2, "I"))
    return Tensor.strided(
        name_of(table),
        chip.packing(table.number(1, "B")),
        _axes(table, 5),
        _axes(table, 6, "I"),
        radix * len(scale) if len(radix) == 1 else radix,
        scale * len(radix) if len(scale) == 1 else scale,
        table.number(12, "B"),
    )
