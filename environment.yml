# From the checkout: conda env create -f environment.yml && conda activate workbench
name: workbench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - aiohttp>=3.13.3,<4
  - brotli-python>=1.1
  - click>=8.1
  - ipython>=8.14
  - ipywidgets>=8
  - jinja2>=3.1
  - jupyterlab>=4
  - lazy-loader>=0.4
  - loky>=3.5
  - markupsafe>=2.1.2
  - matplotlib-base>=3.9
  - memray>=1.19.1  # has no Windows build: remove this line there
  - nbformat>=5.7
  - numpy>=1.26
  - pandas>=2.2
  - platformdirs>=3.6
  - psutil>=6
  - pydantic>=2.7
  - pydantic-core>=2.18.1
  - sqlalchemy>=2.0.30
  - tabulate>=0.9
  - tqdm>=4.66
  - typing_extensions>=4.13
  - wcwidth
  - pip
  - pip:
      - --editable .
