"""Draws the README's chart from a benchmark report.

Usage: python tools/chart/chart.py < REPORT > docs/speed.svg
"""

import re
import sys

ROW = re.compile(r"^(model|train)/(\S+)\s+(\d+)\s.*\s(\S+)\s+([\d.]+)x\s", re.MULTILINE)
LEFT, UNIT, HEIGHT = 170, 180, 34
COLOURS = {"1": "#2a6fbb", "2": "#e08a1e"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def main() -> None:
    rows: dict[str, dict[str, tuple[str, float]]] = {}
    for group, name, threads, peer, ratio in ROW.findall(sys.stdin.read()):
        rows.setdefault(name if group == "model" else f"training {name}", {})[threads] = peer, float(ratio)
    width = LEFT + UNIT * max(ratio for row in rows.values() for _, ratio in row.values()) + 100
    bottom = 50 + HEIGHT * len(rows)
    parts = [text(10, 20, "The best peer's time over Runnel's. Past the line, Runnel is ahead.")]
    for i, (threads, colour) in enumerate(COLOURS.items()):
        parts.append(f'<rect x="{LEFT + 100 * i}" y="29" width="11" height="11" fill="{colour}"/>')
        parts.append(text(LEFT + 100 * i + 15, 39, f"{threads} thread{'s' * i}"))
    for i, (name, row) in enumerate(rows.items()):
        parts.append(text(LEFT - 8, 68 + HEIGHT * i, name, "end"))
        for j, (threads, (peer, ratio)) in enumerate(row.items()):
            y = 50 + HEIGHT * i + 14 * j
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{UNIT * ratio:.0f}" height="12" fill="{COLOURS[threads]}"/>')
            parts.append(text(LEFT + UNIT * max(ratio, 1) + 5, y + 10, f"{ratio:.2f}x {peer}"))
    parts.append(f'<path d="M{LEFT + UNIT} 46V{bottom}" stroke="#222"/>')
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + 6}" font-family="sans-serif" font-size="12">')
    print('<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
