"""Writing JSON. Arrays become lists, and NaN becomes null."""

import numpy as np
import orjson
from pydantic import BaseModel


def encode(content: object) -> bytes:
    return orjson.dumps(content, _plain, orjson.OPT_SERIALIZE_NUMPY)


def spelled_out(values: np.ndarray) -> np.ndarray:
    """With "inf" and "-inf" for infinities, which `encode` would turn into null."""
    if values.dtype.kind != "f" or not np.isinf(values).any():
        return values
    spelled = values.astype(object)
    spelled[values == np.inf], spelled[values == -np.inf] = "inf", "-inf"
    return spelled


def _plain(value: object) -> object:
    """What orjson does not take by itself: strided arrays, arrays of text, and pydantic models."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.flags.c_contiguous else np.ascontiguousarray(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")
