"""Print our time and error beside each installed peer's, as Markdown."""

import argparse
import importlib
import importlib.util
import re

from .benchmarks import cases
from .benchmarks.measure import best_time, best_time_in_r, r_has
from .benchmarks.rows import Figure, Own, RPeer
from .report import duration, number, print_table, write_table

HEADER = ("work", "ours", "error", "peer", "its time", "its error", "ratio", "target")


def ceiling(value, at_most, unit):
    return "" if at_most is None else f"at most {at_most:g}{unit}{_missed(value > at_most)}"


def _missed(missed):
    return " (**missed**)" if missed else ""


def error_of(case, returned, d):
    return f"{case.error(returned, d):.3g}" if case.error else ""


def time_ours(call, d):
    call(d)  # compiles
    return best_time(lambda: call(d))


def peer_cells(case, peer, d, ours):
    """The peer's time and error, the ratio and the target."""
    if isinstance(peer, Own):
        theirs, _ = time_ours(peer.call, peer.data() if peer.data else d)
        cost = ours / theirs
        return duration(theirs), "", f"{number(cost)}× its time", ceiling(cost, peer.at_most, "×")
    if isinstance(peer, RPeer) and r_has(peer.package):
        theirs, result = best_time_in_r(peer, d, want_result=bool(case.error))
    elif not isinstance(peer, RPeer) and importlib.util.find_spec(peer.module.partition(".")[0]):
        module = importlib.import_module(peer.module)
        theirs, returned = best_time(lambda: peer.call(module, d))
        result = peer.result(returned, d)
    else:
        return "not installed", "", "", ""
    speedup = theirs / ours
    target = "" if peer.target is None else f"{peer.target:g}×{_missed(speedup < peer.target)}"
    return duration(theirs), error_of(case, result, d), f"{number(speedup)}×", target


def lines(rows, with_peers):
    for row in rows:
        if isinstance(row, Figure):
            value, unit = row.measure(), f" {row.unit}"
            yield row.work, number(value) + unit, *[""] * 5, ceiling(value, row.at_most, unit)
            continue
        d = row.data()
        ours, returned = time_ours(row.call, d)
        left = row.work, duration(ours), error_of(row, returned, d)
        del returned
        if not (with_peers and row.peers):
            yield *left, *[""] * 5
            continue
        for peer in row.peers:
            yield *left, peer.name, *peer_cells(row, peer, d, ours)
            left = "", "", ""


def main():
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.compare", description=__doc__)
    parser.add_argument(
        "methods", nargs="*", help=f"any of {', '.join(cases.METHODS)}; default all"
    )
    parser.add_argument("-k", default="", metavar="REGEX", help="only rows whose name matches")
    parser.add_argument("--no-peers", action="store_true", help="time only our calls")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.methods) - set(cases.METHODS):
        parser.error(f"no method {', '.join(sorted(unknown))}; try {', '.join(cases.METHODS)}")
    if options.write and (options.k or options.no_peers):
        parser.error("--write replaces whole tables, so it does not go with -k or --no-peers")
    for method in options.methods or cases.METHODS:
        module = cases.load(method)
        if rows := [row for row in module.ROWS if re.search(options.k, row.name)]:
            print(f"\n## {module.TITLE}\n")
            table = print_table(HEADER, lines(rows, not options.no_peers))
            if options.write:
                write_table(method, module.TITLE, table)


if __name__ == "__main__":
    main()
