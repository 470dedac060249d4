"""What is made from a model: model files, scripts, ONNX, summaries and plots."""
