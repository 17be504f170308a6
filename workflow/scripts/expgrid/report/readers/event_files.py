"""The scalars in TensorBoard's event files."""

from __future__ import annotations

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from expgrid.report.readers.content import Column, Content, CutShort, Log

_HEAD = struct.Struct("<Q4x")  # a record's length, and the checksum of that
_CHECKSUM_BYTES = 4


class MissingLibrary(Exception):
    pass


def read_events(path: str) -> Content:
    try:
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.types_pb2 import DT_DOUBLE, DT_FLOAT
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise MissingLibrary("needs TensorBoard: pip install tensorboard") from None

    steps: Column = {}
    columns: dict[str, Column] = defaultdict(dict)
    with open(path, "rb") as file:
        for row, record in enumerate(_records(file)):
            try:
                event = Event.FromString(record)
            except DecodeError:
                raise ValueError(f"event {row + 1} is damaged") from None
            steps[row] = event.step
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    columns[value.tag][row] = value.simple_value
                elif (
                    value.tensor.dtype in (DT_FLOAT, DT_DOUBLE)
                    and not value.tensor.tensor_shape.dim
                ):
                    columns[value.tag][row] = float(make_ndarray(value.tensor))
    if not steps:
        raise CutShort("it holds no whole event")
    columns.pop("hp_metric", None)  # Lightning's placeholder, -1
    return Content(logs=[Log({**columns, "step": steps})])


def _records(file: BinaryIO) -> Iterator[bytes]:
    """TensorBoard's own loader checks every byte in Python, even those of images."""
    left = os.fstat(file.fileno()).st_size
    while (left := left - _HEAD.size) >= 0:
        (length,) = _HEAD.unpack(file.read(_HEAD.size))
        if (left := left - length - _CHECKSUM_BYTES) >= 0:
            yield file.read(length + _CHECKSUM_BYTES)[:length]
