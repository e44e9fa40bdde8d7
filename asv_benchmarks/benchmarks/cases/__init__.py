"""The table: each module here is one method, and holds a `TITLE` and a list of `ROWS`."""

import importlib
import pkgutil

METHODS = [module.name for module in pkgutil.iter_modules(__path__)]


def load(method):
    return importlib.import_module(f"{__name__}.{method}")
