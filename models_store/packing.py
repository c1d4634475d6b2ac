"""Named arrays as safetensors bytes, with a JSON note beside them."""

from typing import Any

import numpy as np
import orjson
import safetensors.numpy
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# safetensors has no strings. Text is kept as its code points, under a name with this prefix.
TEXT = "text:"
NOTE = "robocast"


def pack(arrays: Arrays, note: bytes = b"") -> bytes:
    """The same arrays and note always give the same bytes."""
    tensors = {}
    for name, array in arrays.items():
        # safetensors takes an array's memory as it lies, whatever its strides say.
        array = np.asarray(array, order="C")
        if array.dtype.kind == "U":
            tensors[TEXT + name] = array[..., None].view(np.uint32)
        else:
            tensors[name] = array
    return safetensors.numpy.save(tensors, {NOTE: note.decode()} if note else None)


def unpack(data: bytes) -> Arrays:
    arrays = {}
    for name, array in sorted(safetensors.numpy.load(data).items()):
        text = name.startswith(TEXT)
        arrays[name.removeprefix(TEXT)] = array.view(f"U{array.shape[-1]}")[..., 0] if text else array
    return arrays


def note_of(data: bytes) -> str:
    """The file starts with the length of its JSON header, then the header."""
    length = int.from_bytes(data[:8], "little")
    return orjson.loads(data[8 : 8 + length])["__metadata__"][NOTE]
