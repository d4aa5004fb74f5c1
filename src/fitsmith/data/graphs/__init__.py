"""Reading columns and making features, as ONNX operators. Each mirrors its twin in NumPy."""
