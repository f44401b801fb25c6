"""Runs an ArcFace-style ONNX model, with its pixels in the range and order that it expects."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from kinpipe.faces.alignment import ARCFACE_CHIP_PX
from kinpipe.runtime.errors import KinpipeError
from kinpipe.runtime.memory import is_out_of_memory

if TYPE_CHECKING:
    from onnx import ModelProto
    from onnxruntime import InferenceSession

_CUDA_PROVIDER = "CUDAExecutionProvider"
_INPUT_DTYPES = {
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
_UINT8_ELEMENT_TYPE = 2  # onnx.TensorProto.UINT8
_BATCH_TOLERANCE = 5e-3  # Relative L2 error between a batch and its single images; above float16's rounding error.
# (offset, divisor) in `(pixel - offset) / divisor`.
_PIXEL_NORMALIZATIONS = {"signed": (127.5, 127.5), "unit": (0.0, 255.0), "raw": (0.0, 1.0)}
_INSPECTED_NODE_COUNT = 8  # The same as InsightFace.
_PREPROCESSING_OPERATORS = {"Constant", "Identity", "Cast", "Transpose", "Add", "Sub", "Mul", "Div"}


@dataclass(frozen=True)
class OnnxParams:
    """The `faces.onnx` section of params.yaml.

    Attributes:
        pixels: The input range: `signed` is [-1, 1], `unit` is [0, 1] and `raw` is [0, 255]. `auto` is `raw` for a
            model that normalizes its own input, and otherwise `signed`.
        channels: The order of the color channels.
    """

    pixels: Literal["auto", "signed", "unit", "raw"] = "auto"
    channels: Literal["rgb", "bgr"] = "rgb"


def _build_load_error(path: Path, error: Exception) -> KinpipeError:
    return KinpipeError(f"{path} is not an ONNX model that can be loaded: {str(error).strip().splitlines()[0]}")


def require_onnx_packages() -> None:
    """Raise unless the optional packages onnx and onnxruntime are installed."""
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise KinpipeError("An ONNX encoder needs onnx and onnxruntime. Install kinpipe with its `onnx` extra.")


def _read_model(path: Path) -> "ModelProto":
    """Parse the ONNX file `path`, without its external data."""
    require_onnx_packages()
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise _build_load_error(path, error) from None


def _find_external_locations(message: Any) -> Iterator[str]:
    """Yield the external data location of every tensor in the protobuf `message`, at any depth."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _find_external_locations(child)


def list_external_paths(path: Path) -> tuple[Path, ...]:
    """Return the external data files that `path` names, whether they exist or not. A file that is not ONNX has none."""
    try:
        locations = sorted(set(map(Path, _find_external_locations(_read_model(path)))))
    except KinpipeError:
        return ()
    for location in locations:
        if location.is_absolute() or ".." in location.parts:
            raise KinpipeError(f"{path} names external data outside its directory: {location}.")
    return tuple(path.parent / location for location in locations)


def has_input_normalization(path: Path) -> bool:
    """Return whether the model at `path` normalizes its own input pixels.

    InsightFace's heuristic looks for a subtraction and a multiplication in the names of the first nodes. Node names
    depend on the exporter, so a leading Mul or Div operator also counts, as does a uint8 input.
    """
    graph = _read_model(path).graph
    if graph.input and graph.input[0].type.tensor_type.elem_type == _UINT8_ELEMENT_TYPE:
        return True
    nodes = graph.node[:_INSPECTED_NODE_COUNT]
    subtracts = any(node.name.startswith(("Sub", "_minus")) for node in nodes)
    multiplies = any(node.name.startswith(("Mul", "_mul")) for node in nodes)
    leading_operators = set(takewhile(_PREPROCESSING_OPERATORS.__contains__, (node.op_type for node in nodes)))
    return (subtracts and multiplies) or bool(leading_operators & {"Mul", "Div"})


def has_cuda_provider() -> bool:
    """Return whether the installed onnxruntime is a GPU build."""
    import onnxruntime

    return _CUDA_PROVIDER in onnxruntime.get_available_providers()


def _create_session(path: Path, device: str) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Fatal only: other errors are raised as exceptions too.
    providers: list[object] = ["CPUExecutionProvider"]
    if device != "cpu":
        # The default search for convolution algorithms is timed, so it is not repeatable.
        settings = {"device_id": device.removeprefix("cuda:"), "use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
        providers.insert(0, (_CUDA_PROVIDER, settings))
    try:
        session = onnxruntime.InferenceSession(path, options, providers)
    except Exception as error:  # onnxruntime's errors have no narrower base class.
        raise _build_load_error(path, error) from None
    if device != "cpu" and _CUDA_PROVIDER not in session.get_providers():
        raise KinpipeError(f"onnxruntime could not initialize its {_CUDA_PROVIDER}")
    return session


class OnnxNetwork:
    """Maps uint8 RGB chips `(n, height, width, 3)` to float32 embeddings `(n, dimension)`."""

    def __init__(self, path: Path, params: OnnxParams, device: str = "cpu") -> None:
        """Load `path` on `device`, and run it on random pixels. `params.pixels` is not `auto`."""
        self._params = params
        self._session = _create_session(path, device)
        inputs = self._session.get_inputs()
        described = ", ".join(f"{node.name!r} of type {node.type} and shape {node.shape}" for node in inputs)
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in _INPUT_DTYPES:
            raise KinpipeError(
                f"{path} takes {described or 'no input'}. A face encoder takes one batch of RGB images, "
                "such as [n, 3, 112, 112], in float16, float32, float64 or uint8."
            )
        self._input_name = inputs[0].name
        self._dtype = _INPUT_DTYPES[inputs[0].type]
        if self._dtype is np.uint8 and params.pixels != "raw":
            raise KinpipeError(f"{path} takes {described}, so faces.onnx.pixels must be raw; got {params.pixels!r}.")
        self._axes = (0, 3, 1, 2) if shape[1] == 3 else (0, 1, 2, 3)
        batch_size, height, width, _ = (
            size if isinstance(size := shape[axis], int) and size > 0 else None for axis in np.argsort(self._axes)
        )
        self.height = height or width or ARCFACE_CHIP_PX
        self.width = width or self.height
        self._fixed_batch_size: int | None = batch_size or 1
        probe_chips = np.random.default_rng(0).integers(256, size=(2, self.height, self.width, 3), dtype=np.uint8)
        try:
            probe_outputs = self(probe_chips)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise KinpipeError(
                f"{path} takes {described}, but fails on images of {self.height} x {self.width} px: "
                f"{' '.join(str(error).split())}"
            ) from None
        if batch_size is None and self._supports_batches(probe_chips, probe_outputs):
            self._fixed_batch_size = None

    def _supports_batches(self, chips: np.ndarray, expected: np.ndarray) -> bool:
        """Return whether `chips` as one batch give `expected`. Some exports declare a dynamic size but assume 1."""
        try:
            error = np.linalg.norm(self._run_batch(chips) - expected)
        except Exception:
            return False
        return bool(error <= _BATCH_TOLERANCE * np.linalg.norm(expected))

    def _run_batch(self, chips: np.ndarray) -> np.ndarray:
        offset, divisor = _PIXEL_NORMALIZATIONS[self._params.pixels]
        ordered = chips[..., ::-1] if self._params.channels == "bgr" else chips
        scaled = ((ordered.astype(np.float32) - offset) / divisor).transpose(self._axes)
        output = self._session.run(None, {self._input_name: np.ascontiguousarray(scaled, self._dtype)})[0]
        return output.reshape(len(chips), -1).astype(np.float32)

    def __call__(self, chips: np.ndarray) -> np.ndarray:
        """Return the embeddings of `chips`, in batches of the size that the model requires."""
        batch_size = self._fixed_batch_size or len(chips)
        batch_count = math.ceil(len(chips) / batch_size)
        padded = np.resize(chips, (batch_count, batch_size, *chips.shape[1:]))  # The last batch repeats chips.
        return np.concatenate([self._run_batch(batch) for batch in padded])[: len(chips)]
