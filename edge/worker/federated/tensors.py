"""Turns what a script calls weights, such as a `state_dict`, into arrays that can be stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.edge.worker.environment import WorkerError

# numpy's name for each type of safetensors. Those in `_NARROW` come from the package ml_dtypes.
_NARROW = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
_TYPES = {"BOOL": "bool", "C64": "complex64", **_NARROW}
_TYPES |= {f"F{bits}": f"float{bits}" for bits in (16, 32, 64)}
_TYPES |= {
    f"{n[0].upper()}{bits}": f"{n}{bits}" for n in ("int", "uint") for bits in (8, 16, 32, 64)
}


def dtype_of(code: str) -> np.dtype[Any]:
    """Raises `ValueError` for a type that this process cannot read."""
    if code not in _TYPES:
        raise ValueError(f"the type {code} is not supported")
    return _narrow(_TYPES[code]) if code in _NARROW else np.dtype(_TYPES[code])


def as_array(name: str, value: Any) -> NDArray[Any]:
    try:
        # Flower's `Array` holds bytes, which numpy would take for one object.
        value = value.numpy() if hasattr(value, "stype") else value
        array = np.asarray(_from_torch(value) if _is_torch(value) else value, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise WorkerError(f"the weights' {name} is no array: {error}") from None
    if array.dtype.name not in _TYPES.values():
        fix = "leave it out, and load the rest with `strict=False`"
        raise WorkerError(f"the weights' {name} holds {array.dtype}, which cannot be sent; {fix}")
    return array


def for_script(weights: Mapping[str, NDArray[Any]], initial: Mapping[str, Any]) -> dict[str, Any]:
    """`torch.from_numpy` takes no narrow type, so a PyTorch script gets those as float32."""

    def widened(name: str, array: NDArray[Any]) -> NDArray[Any]:
        is_widened = is_narrow(array.dtype) and _is_torch(initial.get(name))
        return array.astype(np.float32) if is_widened else array

    return {name: widened(name, array) for name, array in weights.items()}


def cast(array: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A mean of whole numbers is rounded, and not cut off."""
    is_rounded = is_whole(dtype) and not is_whole(np.asarray(array).dtype)
    return np.asarray(np.rint(array) if is_rounded else array, dtype=dtype)


def is_whole(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu"


def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.name in _NARROW.values()


def _is_torch(value: Any) -> bool:
    return hasattr(value, "detach") and hasattr(value, "to_dense")


def _from_torch(tensor: Any) -> Any:
    tensor = tensor.detach().cpu().to_dense()
    if (name := str(tensor.dtype).removeprefix("torch.")) in _NARROW.values():
        return tensor.float().numpy().astype(_narrow(name))
    return tensor.numpy()


def _narrow(name: str) -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise ValueError(f"{name} needs the package ml_dtypes, which this image lacks") from None
    narrow: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return narrow
