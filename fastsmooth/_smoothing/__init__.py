"""The cubic smoothing spline. docs/internals/smoothing-spline.md derives it."""
