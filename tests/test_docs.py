"""The documentation's examples run, its links resolve, and its API reference matches the code."""

import re
import runpy
import shlex
import shutil
from types import SimpleNamespace

import pytest

from helpers.cli import run_cli
from helpers.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "checkpoints" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE_BLOCK = re.compile(r"^```(bash|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
RELATIVE_LINK = re.compile(r"\]\((?!https:)([^)#]*)#?([^)]*)\)")

api_generator = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "generate_api.py")))
PUBLIC_OBJECTS = api_generator.list_public_objects()


def get_page_id(page):
    return str(page.relative_to(ROOT))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE_BLOCK.search(page.read_text())], ids=get_page_id)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for language, code in EXAMPLE_BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, {})
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            assert program == "slrpipe"
            run_cli(*arguments)
            if "--out" in arguments:
                assert (tmp_path / arguments[arguments.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_relative_links_resolve(page):
    for path, anchor in RELATIVE_LINK.findall(page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


def test_api_reference_is_current():
    assert api_generator.OUTPUT_PATH.read_text() == api_generator.render_page(), "run python docs/generate_api.py"


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_describes_every_parameter_and_field(name):
    """A dataclass's fields are its constructor's parameters, including the inherited ones."""
    description, sections = api_generator.parse_docstring(PUBLIC_OBJECTS[name])
    documented = api_generator.parse_entries(sections.get("Args") or sections.get("Attributes", ""))
    assert description
    assert set(documented) == {parameter.name for parameter in api_generator.list_parameters(PUBLIC_OBJECTS[name])}
