title: Robust co-training, reproduced
author: the rctlib maintainers
copyright: "2027"
repository:
  url: ""  # the one place for the repository's address; source links and the citation follow it
  branch: main
# Notebooks arrive executed, from papermill.
execute:
  execute_notebooks: "off"
exclude_patterns: [".*", _build, book/generated]
bibtex_bibfiles: [book/references.bib]
launch_buttons: {binderhub_url: ""}
latex:
  use_jupyterbook_latex: false
parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]
sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own, less sphinx_thebe, which logs an error on every page; then ours.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx-mathjax-offline
      - rctlib.book.site
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_preserve_defaults: true
    bibtex_reference_style: author_year
    copybutton_selector: "div.highlight pre, .text_html pre"
    default_role: literal
    html_context: {default_mode: auto}
    html_css_files: [book.css]
    html_extra_path: [book/generated/downloads]
    html_static_path: [book/_static]
    html_theme_options:
      navbar_persistent: []  # otherwise a second top bar appears, and takes over the menu button's handler
      repository_provider: github  # the theme refuses a host that it cannot name; its own buttons are off
    html_show_copyright: false
    maximum_signature_line_length: 90
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
