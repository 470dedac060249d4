"""An ONNX model as one file or, where its weights are too large for that, as two."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx import helper, numpy_helper

from mxjit.ir.errors import OptionError
from mxjit.ir.types import Array

# Protocol buffers hold no more.
MAX_BYTES = 2**31 - 2**24
# A runtime can map a tensor that starts at a multiple of this. Smaller ones, such as shapes, stay in the model.
PAGE = 2**16


def serialized(
    model: onnx.ModelProto, constants: Mapping[str, Array], path: Path | None
) -> tuple[bytes, dict[Path, bytes]]:
    """The model with these constants, and any file of external data that it needs beside its path."""
    if sum(array.nbytes for array in constants.values()) <= MAX_BYTES:
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
        return model.SerializeToString(), {}
    if path is None:
        raise OptionError("one ONNX file holds at most 2 GB of weights", help="export to a path, which makes two")
    beside, offset = path.with_name(f"{path.name}.data"), 0
    parts: list[bytes | memoryview] = []
    for name, array in constants.items():
        if array.nbytes < PAGE or array.dtype == object:
            model.graph.initializer.append(numpy_helper.from_array(array, name))
            continue
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = model.graph.initializer.add(name=name, data_type=dtype, dims=array.shape, data_location="EXTERNAL")
        for key, value in {"location": beside.name, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        parts += [array.astype(array.dtype.newbyteorder("<"), order="C", copy=False).data, bytes(-array.nbytes % PAGE)]
        offset += array.nbytes + len(parts[-1])
    return model.SerializeToString(), {beside: b"".join(parts)}
