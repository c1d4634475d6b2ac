"""Files and images as bytes."""

import os
import struct
import zlib
from pathlib import Path
from typing import Any

from robocast_client.encoding import Array
from robocast_client.errors import InvalidInput

# A path, or the content itself.
File = str | os.PathLike[str] | bytes | bytearray
FILE_TYPES = (str, os.PathLike, bytes, bytearray)

_GREY, _RGB = 0, 2
_DEEPEST = 2**16 - 1


def content(file: File) -> bytes:
    return bytes(file) if isinstance(file, bytes | bytearray) else Path(file).read_bytes()


def depth_image(depth: File | Array) -> bytes:
    """A file as it is. A numpy array of uint16 millimetres or float metres, as in ROS, becomes a PNG."""
    if isinstance(depth, FILE_TYPES):
        return content(depth)
    pixels: Any = depth
    kind = pixels.dtype.str[1:] if getattr(pixels, "ndim", 0) == 2 else ""
    if kind.startswith("f"):
        metres = pixels.astype(float)
        # NaN fails both comparisons.
        metres[~((metres > 0) & (metres <= _DEEPEST / 1000))] = 0
        pixels = (metres * 1000).round()
    elif kind != "u2":
        raise InvalidInput("`depth` must be a file, or a 2-D array of uint16 millimetres or float metres.")
    return _png(pixels.astype(">u2"), _GREY)


def colour_image(image: File | Array) -> bytes:
    """A file as it is. A numpy array of red, green and blue becomes a PNG."""
    if isinstance(image, FILE_TYPES):
        return content(image)
    pixels: Any = image
    if getattr(pixels, "shape", ())[2:] != (3,) or pixels.dtype != "uint8":
        raise InvalidInput("`image` must be a file, or a uint8 array of the shape (rows, columns, 3).")
    return _png(pixels, _RGB)


def _png(pixels: Any, colour_type: int) -> bytes:
    """Written here so that a robot needs no imaging library. The 0 before each row means "not filtered"."""
    height, width = pixels.shape[:2]
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels), 1),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
