"""The bar chart of docs/performance.md."""

from collections.abc import Mapping, Sequence
from html import escape

from benchmarks.report import figure

WIDTH, LEFT, LONGEST_BAR, GROUP_HEIGHT = 720, 90, 520, 97
COLOURS = {"Pillion": "#0969da", "Envoy": "#57606a", "FastMCP": "#afb8c1"}


def draw(groups: Sequence[tuple[str, str, Mapping[str, float]]]) -> str:
    """A group of bars, on a scale of its own, for each title, unit and figures by proxy."""
    height = len(groups) * GROUP_HEIGHT + 16
    shapes = [f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>']
    for index, (title, unit, values) in enumerate(groups):
        top = index * GROUP_HEIGHT + 26
        shapes.append(f'<text x="16" y="{top}" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(values.items()):
            y, colour = top + 9 + row * 21, COLOURS[name]
            length = round(LONGEST_BAR * max(value, 0) / max(values.values()))
            shapes += [
                f'<text x="16" y="{y + 13}">{name}</text>',
                f'<rect x="{LEFT}" y="{y}" width="{length}" height="17" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6}" y="{y + 13}">{figure(value)} {unit}</text>',
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">'
    )
    return "\n".join([opening, *shapes, "</svg>", ""])
