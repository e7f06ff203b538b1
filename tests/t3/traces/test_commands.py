"""A trace through the same doors as any other source."""

import json

from tests.t3.traces.support import SUMMARY, streaming
from workbench import diagnose


def test_a_trace_is_diagnosed_reported_and_drawn(cli, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    trace = streaming(lambda progress: 1 + 20 * progress).write(logs)
    (finding, *_) = json.loads(cli("diagnose", logs, "--json").out)["findings"]
    assert finding["cause"] == "slowing-operation" and SUMMARY in finding["summary"]
    assert cli("report", "--source", trace).status == 0
    page = (tmp_path / "report/index.html").read_text(encoding="utf-8")
    assert SUMMARY in page and "<svg" in page
    assert len(diagnose(trace).plot().axes) == 2
