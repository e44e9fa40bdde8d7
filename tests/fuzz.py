"""How many generated cases a test runs: a quick share, or ``FUZZ_CASES`` of them."""

import os


def cases(quick):
    """The seeds to run."""
    return range(int(os.environ.get("FUZZ_CASES", quick)))
