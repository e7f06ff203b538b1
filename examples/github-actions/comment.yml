# May write to pull requests, so it runs none of their code. The uploaded results are
# data: `workbench report` validates them, and nothing in them is executed or put in a command.
name: Comment

on:
  workflow_run:
    workflows: [Measure]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

concurrency: comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    env:
      WORKBENCH: ${{ vars.WORKBENCH }}
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      RUN: ${{ github.event.workflow_run.id }}
      HEAD: ${{ github.event.workflow_run.head_sha }}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install the workbench
        run: pip install "${WORKBENCH:?Set the repository variable WORKBENCH}"
      - name: Update one comment
        shell: bash
        run: |
          cd "$RUNNER_TEMP"
          # GitHub says which pull request this is; the artifact does not get to.
          gh api --paginate 'repos/{owner}/{repo}/pulls' \
            --jq '.[] | select(.head.sha == env.HEAD) | .number' > pulls
          read -r number < pulls || exit 0

          # Without valid results, an earlier comment must not go on saying that it passed.
          {
            gh run download "$RUN" --name results --dir results &&
              test -z "$(find results -size +20M)" &&
              workbench report --results results/diff.json --markdown
          } > comment.md ||
            printf '%s\n' '<!-- workbench-comparison -->' '**Not checked: the Measure job gave no results.**' > comment.md

          gh api --paginate "repos/{owner}/{repo}/issues/$number/comments" --jq '.[]
            | select(.user.login == "github-actions[bot]")
            | select(.body | startswith("<!-- workbench-comparison -->")) | .id' > comments
          if read -r comment < comments; then
            gh api --method PATCH "repos/{owner}/{repo}/issues/comments/$comment" --field body=@comment.md
          else
            gh api "repos/{owner}/{repo}/issues/$number/comments" --field body=@comment.md
          fi
