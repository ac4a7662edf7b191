"""The exporter's error, apart from the modules that need the onnx package."""

import contextlib
from collections.abc import Iterator


class OnnxExporterError(RuntimeError):
    """The model, or an argument, has no faithful form in ONNX."""


@contextlib.contextmanager
def refusing(subject: str) -> Iterator[None]:
    """Turns what a capture or a pass refuses into the exporter's error."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, (MemoryError, OnnxExporterError)):
            raise
        raise OnnxExporterError(f"{subject} cannot be exported to ONNX: {error}") from error
