"""``python -m fastsmooth``: fill the compile cache, or fail and say why."""

import argparse
import sys
import warnings

from fastsmooth import precompile

if __name__ == "__main__":
    summary = "Compile all of fastsmooth and store it in the cache."
    argparse.ArgumentParser("python -m fastsmooth", description=summary).parse_args()
    warnings.simplefilter("error", RuntimeWarning)
    try:
        precompile()
    except (RuntimeError, RuntimeWarning) as error:
        sys.exit(str(error))
    print("fastsmooth is compiled and cached")
