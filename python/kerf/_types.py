"""The element types, by their names in the fusion language."""

# By DLPack's code and bits.
FROM_DLPACK = {
    (6, 8): "bool",
    (0, 32): "i32",
    (0, 64): "i64",
    (2, 16): "f16",
    (4, 16): "bf16",
    (2, 32): "f32",
    (2, 64): "f64",
}

# As NumPy and PyTorch both call them.
LONG_NAMES = {
    "bool": "bool",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
