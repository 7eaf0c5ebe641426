"""Keeps other people's text harmless in a terminal, a status or an error."""

from urllib.parse import urlsplit


def without_userinfo(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def visible(text: str, *, limit: int | None = None, keep: str = "") -> str:
    """Escapes control and formatting characters, except those in `keep`, and cuts at `limit`."""
    if limit is not None and len(text) > limit:
        text = text[:limit] + "..."
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in keep else char.encode("unicode_escape").decode()
        for char in text
    )
