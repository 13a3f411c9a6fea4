# The dependencies in pyproject.toml that stages import; a test keeps the two in step.
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - antspyx>=0.6
  - charset-normalizer>=3.3
  - h5py>=3.11
  - jinja2>=3.1
  - matplotlib-base>=3.9
  - nibabel>=5.3
  - nilearn>=0.11
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2
  - pillow>=10.1
  - pydantic>=2.8
  - python-isal>=1.7
  - pytorch-cpu>=2.6
  - pyyaml>=6.0
  - scipy>=1.13
  - simpleitk>=2.4
