from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.revisions.changed_lines import Lines, changes_between, reach_of

PYTHON = '''"""Words."""
import os
# A comment.
def f(a,
      b=2):
    """More
    words."""
    size: int
    if a:
        return max(
            a,
        )
    else:
        return b
'''
TYPESCRIPT = """import {
  a,
} from "./a";
/**
 * Words.
 */
export interface Shape {
  size: number;
}
export type Kind =
  | "a"
  | "b";
export function f(x: Shape) {
  // A comment.
  if (x) {
    return a;
  } else {
    return 2;
  }
}
"""


def changes(folder, before, after):
    for side, files in (("old", before), ("new", after)):
        (folder / side).mkdir()
        for name, text in files.items():
            (folder / side / name).write_bytes(text.encode())
    return changes_between(folder / "old", folder / "new")


def test_only_code_counts_however_the_file_was_saved(tmp_path):
    saved = {
        "a é.py": "\ufeff" + PYTHON.replace("\n", "\r\n"),
        "b é.ts": "\ufeff" + TYPESCRIPT.replace("\n", "\r\n"),
    }
    found = changes(
        tmp_path, {}, {"a.py": PYTHON, "b.ts": TYPESCRIPT, "test_a.py": PYTHON, **saved}
    )
    lines = {name: sorted(file.lines) for name, file in found.items()}
    assert lines["a.py"] == lines["a é.py"] == [4, 5, 9, 10, 11, 12, 14]
    assert lines["b.ts"] == lines["b é.ts"] == [13, 15, 16, 18]
    assert lines["test_a.py"] == []


def test_defining_a_function_is_not_running_it(tmp_path):
    found = changes(tmp_path, {}, {"a.py": PYTHON})
    assert reach_of(found, {"a.py": {1, 2, 4, 5}}).ran == 0
    assert reach_of(found, {"a.py": {9, 11}}).not_run == [Lines("a.py", [14])]


def test_a_removal_is_looked_for_beside_it_and_a_moved_file_is_no_change(tmp_path):
    before = {"a.py": "def f():\n    g()\n    return 1\n", "old.py": PYTHON}
    found = changes(tmp_path, before, {"a.py": "def f():\n    return 1\n", "new.py": PYTHON})
    assert {name: list(file.lines) for name, file in found.items()} == {"a.py": [2]}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["kept", "kept", "added", "removed"]), max_size=12))
def test_a_kept_line_is_renumbered_to_where_it_now_is(tmp_path_factory, edits):
    old, new = (
        [f"x = {n}\n" for n, edit in enumerate(edits) if edit != absent]
        for absent in ("added", "removed")
    )
    found = changes(
        tmp_path_factory.mktemp("trees"), {"a.py": "".join(old)}, {"a.py": "".join(new)}
    )
    for line in set(old) & set(new) if found else ():
        assert found["a.py"].renumbered(old.index(line) + 1) == new.index(line) + 1
