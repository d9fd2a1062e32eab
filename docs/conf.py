"""Sphinx configuration: `python -m sphinx -W docs build/html` builds the manual."""

project = "brian_conn"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
html_theme = "furo"
html_title = project
html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types
autodoc_inherit_docstrings = False
numpydoc_show_class_members = False
