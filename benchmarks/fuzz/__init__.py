"""Fuzz targets. Each has `SEEDS`, `WORDS`, `MAX_INPUT`, and a `check` that asserts its rules."""

TARGETS = (
    *("sse", "jsonrpc", "challenge", "responses", "requests", "cookies", "redaction"),
    *("stdout_lines", "arguments", "cel_outlines", "templates", "tool_urls", "tool_bodies"),
    *("search", "paging", "task_ids", "model_streams", "jwts", "durations", "file_syntax"),
    *("client_files", "log_lines"),
)
