"""Markdown tables, and their place in docs/performance.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def number(value):
    """Three significant digits, with no exponent for large values."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    unit, size = next((u for u in (("s", 1), ("ms", 1e-3)) if seconds >= u[1]), ("µs", 1e-6))
    return f"{number(seconds / size)} {unit}"


def print_table(header, lines):
    """Print each line as it is measured, and return the whole table."""
    table = []

    def add(cells):
        table.append(f"| {' | '.join(cells)} |")
        print(table[-1], flush=True)

    add(header)
    add(["---"] * len(header))
    for line in lines:
        add(line)
    return "\n".join(table)


def write_table(name, title, table, page=PAGE):
    """Replace what stands between a table's markers, or add the table as a last section."""
    start, end = f"<!-- table: {name} -->", "<!-- end of table -->"
    block = f"{start}\n\n{table}\n\n{end}"
    text = page.read_text("utf-8") if page.exists() else "# Performance\n"
    text, found = re.subn(f"{start}.*?{end}", lambda _: block, text, flags=re.DOTALL)
    page.write_text(text if found else f"{text}\n## {title}\n\n{block}\n", "utf-8")
