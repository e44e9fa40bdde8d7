"""Robust, quantile, expectile and family fits of one curve, by either kind of spline."""
