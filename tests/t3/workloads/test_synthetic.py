import gzip
import random
from collections import Counter

import pytest

from tests.support import log_text
from workbench import InputError, workload
from workbench.base.files import read_toml
from workbench.t3.pipeline.transport.javascript import encode
from workbench.t3.pipeline.v1.events import decode
from workbench.t3.workloads import synthetic
from workbench.t3.workloads.text import Text


def small(profile="light", **settings):
    return list(workload(profile, threads=2, turns=2, **settings).events())


def test_a_seed_fixes_every_byte():
    assert log_text(small(seed=1)) == log_text(small(seed=1)) != log_text(small(seed=2))


@pytest.mark.parametrize("profile", synthetic.profile_names())
def test_every_profile_makes_events_in_t3s_shapes(profile):
    assert all(decode(event).payload == event.payload for event in small(profile))


def test_streaming_and_buffering_store_the_same_text():
    def answers(events):
        sent = [each.payload for each in events if each.payload.get("role") == "assistant"]
        return len(sent), "".join(each["text"] for each in sent)

    (many, streamed), (few, buffered) = answers(small("light-streaming")), answers(small())
    assert streamed == buffered and many > 10 * few


def test_a_whole_light_install_has_its_profiles_means():
    profile, counts, size = synthetic.load_profile("light"), Counter(), 0
    for event in workload("light").events():
        counts[event.type] += 1
        size += (
            len(encode(event.payload["activity"]["payload"])) if "activity" in event.payload else 0
        )
    activities = counts["thread.activity-appended"]
    assert activities / profile.threads == pytest.approx(profile.activities_per_thread, rel=0.25)
    assert size / activities == pytest.approx(profile.activity_payload_bytes, rel=0.15)


@pytest.mark.parametrize("kind", ["prose", "output"])
def test_text_compresses_about_five_times(kind):
    text = getattr(Text(random.Random(0)), kind)(200_000).encode()
    assert 4 < len(text) / len(gzip.compress(text, 6)) < 6.5


@pytest.mark.parametrize("profile", synthetic.profile_names())
def test_every_bundled_number_is_sourced_or_labelled_as_assumed(profile):
    for key, entry in read_toml(synthetic.PROFILES / f"{profile}.toml").items():
        assert key in ("format", "extends", "delivery") or entry.keys() & {"source", "assumed"}


def test_a_profile_file_may_extend_a_bundled_one(tmp_path):
    path = tmp_path / "mon équipe.toml"
    path.write_text('extends = "heavy"\n\nthreads = 3\n', encoding="utf-8-sig", newline="\r\n")
    assert workload(path) == workload("heavy", threads=3)


@pytest.mark.parametrize(
    ("line", "message"),
    [("threads = 0", "above zero"), ("treads = 1", "unknown profile setting"), ("=", "line 2")],
)
def test_a_bad_profile_names_its_file_and_fault(tmp_path, line, message):
    (tmp_path / "bad.toml").write_text(f'extends = "light"\n{line}\n')
    with pytest.raises(InputError, match=f"bad.toml: .*{message}"):
        workload(tmp_path / "bad.toml")
