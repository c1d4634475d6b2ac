"""Printing figures as Markdown."""


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999 else f"{seconds * scale:.0f} {unit}"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def against(ratio, at_least=0.0, at_most=float("inf")):
    """Two cells: a ratio, and its target with whether it is met."""
    target = f"≥ {at_least:.3g}" if at_least else f"≤ {at_most:.3g}"
    return f"{ratio:,.2f}", f"{target}: {'met' if at_least <= ratio <= at_most else 'MISSED'}"


def table(title, header, rows):
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
