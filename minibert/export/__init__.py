"""A fine-tuned model as ONNX."""
