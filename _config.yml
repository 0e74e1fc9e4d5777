title: Robust co-training, reproduced
author: the rctlib maintainers
copyright: "2027"
# Notebooks arrive executed, from papermill.
execute:
  execute_notebooks: "off"
exclude_patterns: [".*", _build, book/generated]
bibtex_bibfiles: [book/references.bib]
launch_buttons:
  notebook_interface: jupyterlab
  binderhub_url: ""
parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]
sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx-mathjax-offline]
  recursive_update: true
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    bibtex_reference_style: author_year
    default_role: literal
    html_css_files: [book.css]
    html_static_path: [book/_static]
    html_theme_options:
      navbar_persistent: []  # otherwise a second top bar appears, and takes over the menu button's handler
    include_patterns: ["book/**"]  # whatever else a user keeps in the clone is not a page
    html_show_copyright: false
    maximum_signature_line_length: 90
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
