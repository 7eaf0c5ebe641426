"""The page that a login ends on. All that it shows is text, since providers choose some of it."""

from html import escape

from pillion_core.text import visible

HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    "Cache-Control": "no-store",
    # The page's URL holds the authorization code.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_STYLE = "font: 1rem/1.5 system-ui; max-width: 36rem; margin: 4rem auto; padding: 0 1rem"


def render(title: str, *paragraphs: str) -> bytes:
    body = "".join(f"<p>{escape(visible(text, limit=1000))}</p>" for text in paragraphs if text)
    return (
        f'<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
        f'<title>{escape(title)}</title><body style="{_STYLE}"><h1>{escape(title)}</h1>{body}'
    ).encode()
