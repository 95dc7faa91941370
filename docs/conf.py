"""The manual as a site. Its source is the whole checkout, so that each link works both there and on GitHub.

scripts/run -m sphinx -W --conf-dir docs . build/manual
"""

import shutil
from pathlib import Path

from pygments.lexers.special import TextLexer
from sphinx.application import Sphinx

project = html_title = "asr-sr-bench"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md", "docs/guides/*.md"]
exclude_patterns = [".*", "build", "runs", "tests", "wandb"]  # these are large, and so are not even searched
myst_heading_anchors = 4
myst_enable_extensions = ["html_image"]
html_theme = "furo"
html_show_copyright = False
html_copy_source = False

SIDEBAR = {
    "Guides": [f"docs/guides/{name}" for name in ("recogniser", "verifier", "harden", "defense", "papers")],
    "Testing": [f"docs/{name}" for name in ("running", "data", "models", "tasks", "channels", "reports")],
    "Threats and defenses": [f"docs/{name}" for name in ("attacks", "spoofing", "defenses", "training")],
    "Research": [f"docs/{name}" for name in ("results", "papers", "extending")],
    "Reference": [f"docs/{name}" for name in ("options", "columns", "api", "glossary")],
    "Project": ["CHANGELOG", "CONTRIBUTING"],
}


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    """The README cannot hold the table of contents itself, because GitHub would show it as code."""
    if page == root_doc:
        for caption, pages in SIDEBAR.items():
            source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""])


def add_index(app: Sphinx, error: Exception | None) -> None:
    """A web server looks for the front page under the name index.html."""
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", add_sidebar)
    app.connect("build-finished", add_index)
