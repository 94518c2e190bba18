"""A trained policy as ONNX, with a description of its inputs and actions."""
