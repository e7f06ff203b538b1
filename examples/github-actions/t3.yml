# For T3 Code's own repository: measures the server of a pull request and of its base, and fails if
# a cost has risen. Named Measure, like measure.yml, so that comment.yml posts its results.
name: Measure

on: pull_request

permissions:
  contents: read

env:
  # Set this repository variable to what pip installs the workbench from: a Git URL, or a wheel's.
  WORKBENCH: ${{ vars.WORKBENCH }}
  # Set this one to the command that installs the server's dependencies. It runs in each checkout.
  INSTALL: ${{ vars.INSTALL_SERVER }}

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
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the workbench
        run: pip install "${WORKBENCH:?Set the repository variable WORKBENCH}"
      - name: Measure the change
        run: |
          workbench diff HEAD^1 --markdown --save "$RUNNER_TEMP/diff.json" \
            --install "${INSTALL:?Set the repository variable INSTALL_SERVER}" | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: ${{ runner.temp }}/diff.json
