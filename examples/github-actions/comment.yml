# May write to pull requests, so it runs only the default branch's code. The uploaded results are
# data: `workbench compare` validates them, and nothing in them is executed or put in a command.
name: Comment

on:
  workflow_run:
    workflows: [Measure]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write

concurrency: comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion == 'success'
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      RUN: ${{ github.event.workflow_run.id }}
      HEAD: ${{ github.event.workflow_run.head_sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install .
      - name: Compare with the base branch, and update one comment
        shell: bash
        run: |
          cd "$RUNNER_TEMP"
          # GitHub says which pull request this is; the artifact does not get to.
          gh api --paginate 'repos/{owner}/{repo}/pulls' \
            --jq '.[] | select(.head.sha == env.HEAD) | "\(.number) \(.base.sha) \(.base.ref)"' > pulls
          read -r number base branch < pulls || exit 0

          gh run download "$RUN" --name results --dir new
          test "$(stat --format %s new/results.json)" -le 20000000
          earlier=$(gh run list --workflow Measure --event push --branch "$branch" --status success \
            --json databaseId,headSha --jq "(map(select(.headSha == \"$base\")) + .)[0].databaseId // empty")
          if [ -n "$earlier" ]; then gh run download "$earlier" --name results --dir base || true; fi

          # Status 1 is a regression, which is worth a comment. Status 2 is an invalid file.
          workbench compare base/results.json new/results.json \
            --base-revision "$base" --format markdown > comment.md || test $? -eq 1

          gh api --paginate "repos/{owner}/{repo}/issues/$number/comments" --jq '.[]
            | select(.user.login == "github-actions[bot]")
            | select(.body | startswith("<!-- workbench-comparison -->")) | .id' > comments
          if read -r comment < comments; then
            gh api --method PATCH "repos/{owner}/{repo}/issues/comments/$comment" --field body=@comment.md
          else
            gh api "repos/{owner}/{repo}/issues/$number/comments" --field body=@comment.md
          fi
