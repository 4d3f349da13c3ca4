"""The benchmark of the limits, at a small size, so that a change of the rules cannot break it."""

from benchmarks import limits


def test_its_story_runs_to_the_end(monkeypatch):
    monkeypatch.setattr(limits, "TARGETS", 5)
    monkeypatch.setattr(limits.gc, "set_threshold", lambda *_: None)
    case = limits.Case(gang=12, crowd=10, depth=3, resources=5, labels=2, message=13_000)
    story = limits.Story(case).play()
    assert {story.states[f"crowd-{n}"]["phase"] for n in range(10)} == {"released"}
