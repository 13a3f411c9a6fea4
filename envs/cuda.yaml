# Written by `make envs`, from pyproject.toml and constraints.txt.
channels:
  - conda-forge
dependencies:
  - python=3.13
  - charset-normalizer=3.5.2
  - contourpy=1.3.3
  - h5py=3.16.0
  - python-isal=1.8.0
  - jinja2=3.1.6
  - matplotlib-base=3.11.2
  - nibabel=5.4.2
  - nilearn=0.13.1
  - numba=0.68.0
  - numpy=2.3.5
  - openpyxl=3.1.5
  - pandas=2.3.3
  - pillow=12.3.0
  - pydantic=2.13.4
  - pyyaml=6.0.3
  - scipy=1.15.2
  - simpleitk=2.5.3
  - pytorch=2.10.0=cuda*
