"""The `export` command."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from muntin.files.atomic import replacing
from muntin.files.checkpoints import is_weights, read_checkpoint, write_weights
from muntin.files.errors import MuntinError, need_extra, require
from muntin.training.kinds import kind_of

log = logging.getLogger(__name__)


def export(ckpt_path: str, out: str = "model.onnx", regressor_path: str | None = None) -> Path:
    """Write a checkpoint as one ONNX file that takes any number of RGB pictures from 0 to 1 (Faster R-CNN, one).

    The file is kept only if ONNX Runtime gives the same answers as PyTorch.

    Args:
        ckpt_path: The checkpoint.
        out: The file to write. One that ends in .safetensors gets the weights alone, which `--ckpt_path` takes too.
        regressor_path: A stage-2 regressor, which then gives the geometry.
    """
    path = Path(out)
    if is_weights(path):
        require(not regressor_path, f"{path}: a weights file holds one checkpoint, so leave out --regressor_path")
        write_weights(read_checkpoint(ckpt_path), path)
        log.info("Wrote %s", path)
        return path
    require(path.suffix.lower() == ".onnx", f"{path}: --out must end in .onnx or .safetensors")
    need_extra("export", "export", "onnx", "onnxscript", "onnxruntime")
    import onnx
    import onnxruntime

    checkpoint = read_checkpoint(ckpt_path)
    kind = kind_of(checkpoint)
    reader = kind.load(checkpoint, ckpt_path, regressor_path)
    single = getattr(reader, "one_at_a_time", False)
    pictures = torch.rand(1 if single else 3, *reader.picture_shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = reader(pictures)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        names: dict[str, Any] = {"input_names": ["image"], "output_names": list(expected), "verbose": False}
        if single:  # Its shapes depend on what it finds, which only the tracing exporter follows.
            torch.onnx.export(reader, (pictures,), traced := io.BytesIO(), dynamo=False, **names)  # type: ignore[arg-type]
            model = onnx.load_from_string(traced.getvalue())
        else:
            program = torch.onnx.export(
                reader, (pictures[:2],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), **names
            )
            assert program
            model = program.model_proto
    onnx.helper.set_model_props(model, {"trained_on": checkpoint["muntin"]["trained_on"], **kind.metadata(reader)})
    with replacing(path) as scratch:
        onnx.save(model, scratch)
        answers = onnxruntime.InferenceSession(scratch).run(None, {"image": pictures.numpy()})
        for (name, value), answer in zip(expected.items(), answers, strict=True):
            if not _alike(torch.from_numpy(answer).float(), value.float(), in_order=not single):
                raise MuntinError(
                    f"{ckpt_path}: ONNX Runtime gives another {name} than PyTorch, so nothing was written"
                )
    log.info("Wrote %s (input: image; outputs: %s)", path, ", ".join(expected))
    return path


def _alike(answer: torch.Tensor, expected: torch.Tensor, in_order: bool) -> bool:
    """Rounding reorders boxes whose scores nearly tie, and swaps a few, so most need only be somewhere."""
    if in_order or answer.ndim < 3:
        return torch.allclose(answer, expected, rtol=1e-2, atol=1e-2, equal_nan=True)
    return bool((torch.cdist(answer, expected, p=1).amin(1) < 1).float().mean() > 0.8)
