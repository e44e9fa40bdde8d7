"""Local polynomial regression, LOESS and LOWESS. See docs/methods/local.md."""
