"""From the sums to the curve, with the windows settled.

`equations` solves each window, and `attempts` repeats those that lost digits. `influence` and
`gaps` shape the curve between the data, and `smoother` drives all of these. `robust`, `weights` and
`unsorted` complete the `model` of rows in memory. `factors` and `chunks` do without the rows.
"""
