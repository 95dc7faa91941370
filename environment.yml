# The conda route to the environment that scripts/run makes. From the checkout: conda env create -f environment.yml
# PyTorch comes by pip with the rest, so that both routes give the same versions.
name: asr-sr-bench
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - c-compiler  # for pesq
  - pip:
      - -r requirements.txt
      - -e .
