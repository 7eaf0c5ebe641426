"""Fuzz targets. Each module has `SEEDS`, `WORDS` and `check(data)`, which asserts its rules."""
