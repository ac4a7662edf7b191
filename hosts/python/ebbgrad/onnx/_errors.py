"""The exporter's error, apart from the modules that need the onnx package."""


class OnnxExporterError(RuntimeError):
    """The model, or an argument, has no faithful form in ONNX."""
