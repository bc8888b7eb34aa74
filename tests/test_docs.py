import importlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
CODE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
DOORS = ["plot", "estimators", "torch", "cluster"]
RELATIVES = ["coding", "switching", "trees", "particles", "namesakes"]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def is_on_the_site(path):
    """The strict build checks links to pages and images, but not those to other files."""
    path = path.resolve()
    return path.is_file() and (path in PAGES or name_of(path).startswith(("docs/", "examples/")))


def pages_in(nav):
    if isinstance(nav, str):
        return [nav]
    entries = nav.values() if isinstance(nav, dict) else nav
    return [page for entry in entries for page in pages_in(entry)]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_has_working_code_and_links(page):
    text = page.read_text(encoding="utf-8")
    exec("\n".join(CODE.findall(text)), {"__name__": page.stem})
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not is_on_the_site(page.parent / link)] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/tutorials/*.md")), ids=name_of)
def test_a_tutorial_includes_each_example_that_it_runs(page):
    text = page.read_text(encoding="utf-8")
    included = re.findall(r'^--8<-- "(.+)"$', text, re.MULTILINE)
    assert set(included) == set(re.findall(r"^python (examples/\S+)", text, re.MULTILINE)) != set()


def test_the_site_lists_every_page():
    config = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))
    assert sorted(pages_in(config["project"]["nav"])) == sorted(map(name_of, PAGES))


@pytest.mark.parametrize("module", ["forback", *(f"forback.{n}" for n in DOORS + RELATIVES)])
def test_the_reference_has_every_public_name(module):
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/reference/*.md"))
    listed = re.findall(rf"^::: {re.escape(module)}\.(\w+)$", text, re.MULTILINE)
    assert sorted(listed) == sorted(importlib.import_module(module).__all__)
