#!/usr/bin/env bash
# Installs other people's projects, with their tests and without the workbench, in the folder $1.
set -euo pipefail
here="$(cd "$(dirname "$0")" && pwd)"
rm -rf "$1" && mkdir -p "$1" && cd "$1"

cp "$here"/package{,-lock}.json .
npm ci --silent --ignore-scripts --no-audit --no-fund &
npm=$!

uv venv --quiet --no-project --python "$(command -v python3)" python
uv pip install --quiet --python python/bin/python --requirement "$here/requirements.txt"
python/bin/wagtail start shop > /dev/null

# The wheels of these two leave out their tests.
grep -E '^(django|sqlite-utils)==' "$here/requirements.txt" |
    xargs python/bin/pip download --quiet --no-deps --no-build-isolation --no-binary :all:
for name in django sqlite_utils; do
    mkdir "$name"
    tar --extract --file "$name"-*.tar.gz --directory "$name" --strip-components 1
done
wait "$npm"
