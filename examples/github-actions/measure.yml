# Runs the pull request's code, so it has no write access. It only uploads results.
name: Measure

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  measure:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install .
      # For your own code: pytest --benchmark-json report/results.json
      - run: workbench report delta-cost snapshot-size transfer
      - uses: actions/upload-artifact@v4
        with:
          name: results
          path: report/results.json
