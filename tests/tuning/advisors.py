"""`tune` beside SQLite's `.expert`. `python -m tests.tuning.advisors` prints the manual's table."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.tuning import planted
from workbench import record, tune
from workbench.recording.folder import open_recording


def recorded(name, folder):
    planted.create(name, database := folder / f"{name}.sqlite")
    return record([sys.executable, planted.__file__, name, database], keep=folder / name)


def experts_advice(name, folder):
    """It is shown every statement that the program ran, and may sample all the data."""
    ran = {e["sql"] for e in open_recording(folder / name).entries() if e["op"] == "run"}
    script = "".join(
        f".expert --sample 100\n{sql};\n" for sql in sorted(ran) if "PRAGMA" not in sql
    )
    command = ["sqlite3", "-bail", folder / f"{name}.sqlite"]
    said = subprocess.run(command, input=script, capture_output=True, text=True, check=True).stdout
    assert "(no new indexes)" in said or "CREATE INDEX" in said, said
    return list(dict.fromkeys(re.findall(r"^CREATE INDEX [^;]*;", said, re.MULTILINE)))


def following(advice, recording):
    """The overall cost with the advice, as a share of the cost without."""
    if not advice:
        return 1
    [proof] = tune(recording, "\n".join(advice)).changes
    return proof.after.overall / proof.before.overall


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in planted.PLANTED:
            recorded(name, folder := Path(scratch))
            ours = [f"{each.sql};" for each in tune(folder / name).advice]
            for who, advice in (("tune", ours), (".expert", experts_advice(name, folder))):
                print(f"{name:9}{who:8}{following(advice, folder / name):7.1%}", *advice)
