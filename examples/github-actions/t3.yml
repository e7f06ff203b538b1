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
      - uses: actions/checkout@v4
        with:
          path: new
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: base
          ref: ${{ github.event.pull_request.base.sha }}
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the workbench
        run: pip install "${WORKBENCH:?Set the repository variable WORKBENCH}"
      - name: Measure both servers
        run: |
          mkdir -p "$RUNNER_TEMP/results"
          for side in base new; do
            (cd "$side" && eval "${INSTALL:?Set the repository variable INSTALL_SERVER}")
            # Status 1 still gives results, which carry the failure to the next step.
            workbench report --checkout "$side" --out "$RUNNER_TEMP/$side" || test $? -eq 1
            cp "$RUNNER_TEMP/$side/results.json" "$RUNNER_TEMP/results/$side.json"
          done
      - name: Compare them
        run: |
          cd "$RUNNER_TEMP/results"
          workbench compare base.json new.json --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: ${{ runner.temp }}/results
