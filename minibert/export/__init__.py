"""A model as ONNX, with a script that serves it."""
