"""Every example of the manual runs, and every public name is documented."""

import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(?!--8<--)(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    if "```python" in p.read_text("utf-8")
]
MODULES = ["", ".dask", ".formula", ".jit", ".plotnine", ".seaborn", ".sklearn"]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)
def test_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_saves_its_picture(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 10_000


@pytest.mark.parametrize("name", MODULES)
def test_public_names_have_an_example(name):
    module = importlib.import_module(f"fastsmooth{name}")
    assert not [n for n in module.__all__ if ">>>" not in (getattr(module, n).__doc__ or "")]
