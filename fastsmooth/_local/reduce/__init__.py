"""From rows to the sums over each window.

`rows` sorts them and pools ties. `proxies` and `points` let a few points stand for long stretches.
`windows` finds the points about each target, `groups` the targets that share their sums, and
`sweep` adds those up.
"""
