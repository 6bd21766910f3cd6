name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  NO_ALBUMENTATIONS_UPDATE: "1"
  PYTHONUTF8: "1"

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: make test
      - run: make docs

  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      # What `make quick` runs. Windows has no make.
      - run: python -m pip install -e ".[dev]"
      - run: ruff check .
      - run: pytest -q -n 2 -m "not slow"
