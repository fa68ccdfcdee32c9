"""The element types, by their names in the fusion language."""

# By DLPack's code and bits.
FROM_DLPACK = {
    (6, 8): "bool",
    (1, 8): "u8",
    (0, 8): "i8",
    (0, 16): "i16",
    (0, 32): "i32",
    (0, 64): "i64",
    (10, 8): "f8e4m3",
    (12, 8): "f8e5m2",
    (2, 16): "f16",
    (4, 16): "bf16",
    (2, 32): "f32",
    (2, 64): "f64",
}

# As PyTorch calls them, and NumPy those that it has.
LONG_NAMES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
