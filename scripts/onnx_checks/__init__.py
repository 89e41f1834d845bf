"""The parts of check_onnx.py. Each has run(scratch folder), which gives what went wrong."""
