# Says what a pull request costs, and fails if a cost has risen.
# It runs the pull request's code, so it has no write access.
name: Measure

on: pull_request

permissions:
  contents: read

env:
  # Set this repository variable to what pip installs the workbench from: a Git URL, or a wheel's.
  WORKBENCH: ${{ vars.WORKBENCH }}

defaults:
  run:
    shell: bash

jobs:
  measure:
    runs-on: ubuntu-latest
    steps:
      # This is the pull request merged into its base, so HEAD^1 is the base as it is now.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the workbench
        run: pip install "${WORKBENCH:?Set the repository variable WORKBENCH}"
      # The install command, and the one after `--`, are yours to change.
      - name: Measure the change
        run: |
          workbench diff HEAD^1 --markdown --save "$RUNNER_TEMP/diff.json" \
            --install 'pip install -r requirements.txt' -- python -m pytest | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: ${{ runner.temp }}/diff.json
