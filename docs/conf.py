"""Settings for Sphinx."""

import re

import finelocus

project = "finelocus"
author = "The finelocus developers"
copyright = author
release = finelocus.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
python_use_unqualified_type_names = True
html_theme = "furo"


def keep_bars(app, *arguments):
    """In a docstring |z| is an absolute value, which reStructuredText would take for a substitution."""
    lines = arguments[-1]
    lines[:] = [re.sub(r"\|(\w+)\|", r"\\|\1\\|", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", keep_bars)
    app.connect("sphinx-click-process-description", keep_bars)
