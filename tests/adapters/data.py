import json
from pathlib import Path

import numpy as np

_PINNED = json.loads((Path(__file__).parents[1] / "r" / "moving_over.json").read_text())
R = {name: np.array(values) for name, values in _PINNED.items()}


def noisy_sine(n, seed=0):
    """Sorted x that keep apart, y, and weights."""
    rng = np.random.default_rng(seed)
    x = (np.arange(n) + rng.uniform(0, 0.8, n)) / n
    return x, np.sin(8 * x) + rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)
