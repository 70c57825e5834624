"""The docs' links resolve, and the reference names the whole public surface."""

import re
from pathlib import Path

import pytest
import typer

import segbanana
from segbanana.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "sample_data/README.md"])
SOURCES = ("lib", "configs", "monailabel_app", "slicer_module", "benchmarks", "tests")
GENERATED = re.compile(r"\.egg-info/|/tests/released/\d")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Those within the repository, each as a file and an anchor."""
    targets = [each.partition("#") for each in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(*link)] == []


def test_every_page_is_listed_in_the_readme_or_the_reference():
    listed = {path for index in ("README.md", "docs/reference.md") for path, _ in links(ROOT / index)}
    assert [page for page in ROOT.glob("docs/**/*.md") if page.resolve() not in listed] == []


def test_pages_that_the_source_names_exist():
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*")]
    named = {
        mention
        for path in files
        if path.suffix in (".py", ".toml", ".txt", ".html", ".j2") and not GENERATED.search(path.as_posix())
        for mention in re.findall(r"(?<![\w/])(docs/[\w/-]+\.\w+)(?:#([\w-]+))?", path.read_text(encoding="utf-8"))
    }
    assert named
    assert [(path, anchor) for path, anchor in named if not resolves(ROOT / path, anchor)] == []


def test_the_reference_names_every_command_option_and_python_name():
    def names(command):
        yield from (flag for option in command.params for flag in option.opts if flag.startswith("-"))
        for name, each in getattr(command, "commands", {}).items():
            yield name
            yield from names(each)

    words = set(re.findall(r"[\w-]+", (ROOT / "docs/reference.md").read_text(encoding="utf-8")))
    assert {*names(typer.main.get_command(app)), *segbanana.__all__} - words == set()
