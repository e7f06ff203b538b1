# Measures a pull request and its base on one machine, and fails if a cost has risen.
# It runs the pull request's code, so it has no write access.
name: Measure

on: pull_request

permissions:
  contents: read

env:
  # Set this repository variable to what pip installs the workbench from: a Git URL, or a wheel's.
  WORKBENCH: ${{ vars.WORKBENCH }}
  # Yours to change. Each runs at both commits, and the second prints results.
  INSTALL: pip install -r requirements.txt
  MEASURE: workbench record --json -- python -m pytest
  BASE: ${{ github.event.pull_request.base.sha }}

defaults:
  run:
    shell: bash

jobs:
  measure:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the workbench
        run: pip install "${WORKBENCH:?Set the repository variable WORKBENCH}"
      - name: Measure both commits
        run: |
          mkdir -p "$RUNNER_TEMP/results"
          proposed=$(git rev-parse HEAD)
          git checkout --quiet "$BASE"
          # A base that cannot be measured is reported as no baseline.
          (eval "$INSTALL" && eval "$MEASURE" > "$RUNNER_TEMP/results/base.json") ||
            rm -f "$RUNNER_TEMP/results/base.json"
          git checkout --quiet --force "$proposed"
          eval "$INSTALL"
          # Status 1 still gives results, which carry the failure to the next step.
          eval "$MEASURE" > "$RUNNER_TEMP/results/new.json" || test $? -eq 1
      - name: Compare them
        run: |
          cd "$RUNNER_TEMP/results"
          workbench compare base.json new.json --base-revision "$BASE" --format markdown |
            tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: ${{ runner.temp }}/results
