name: rct
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pytorch-cpu>=2.11
  - torchvision
  - numpy
  - pandas
  - scipy
  - safetensors
  - filelock
  - tqdm
  - typer
  - pyyaml
  - jupyter-book>=1,<2
  - jupytext
  - papermill
  - ipykernel
  - ipywidgets>=8
  - jupyterlab
  - seaborn>=0.13
  - pillow
  - jinja2
  - charset-normalizer
  - pytest
  - pytest-xdist
  - hypothesis
  - pip
  - pip:
      - --editable .
