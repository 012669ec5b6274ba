"""Sphinx's settings. Nothing here may load a font, a script or a picture from another host."""

project = html_title = "normprobe"
extensions = ["myst_nb", "sphinx.ext.autodoc", "IPython.sphinxext.ipython_console_highlighting"]
html_theme = "furo"
html_static_path, html_css_files, html_extra_path = ["_static"], ["site.css"], ["_extra"]
html_copy_source = html_show_copyright = html_use_index = False
exclude_patterns = ["_extra"]
default_role, autodoc_typehints = "code", "none"

myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]
nb_execution_mode, nb_render_markdown_format = "off", "myst"
nb_code_prompt_show, nb_code_prompt_hide = "Show code", "Hide code"
