"""Donoho and Johnstone's test signals on [0, 1], scaled to a standard deviation near 1."""

import numpy as np

PLACES = np.array([10, 13, 15, 23, 25, 40, 44, 65, 76, 78, 81]) / 100


def doppler(x):
    return 3.4 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))


def bumps(x):
    widths = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5]) / 1000
    heights = 1.5 * np.array([4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2])
    return (1 + np.abs(x[:, None] - PLACES) / widths) ** -4 @ heights


def blocks(x):
    return (x[:, None] > PLACES) @ np.array([4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2]) / 2
