# conda env create -f environment.yml, from this folder: the same pinned packages as `make` installs.
name: normprobe
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - make
  - pip:
      - --requirement requirements.lock
      - --editable .
