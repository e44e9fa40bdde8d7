"""The cubic smoothing spline. docs/methods/smoothing-spline.md derives it."""
