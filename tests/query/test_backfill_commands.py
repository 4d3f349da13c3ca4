"""What the commands say of held room and of deadlines."""

from tests.query.test_commands import lines_of

FLEET = """
{type: pool.configured, starvation_after: 0s}
---
{type: capacity.reported, target: a, capacity: {gpu: 8}}
---
{type: workload.requested, workload: first, resources: {gpu: 6}, duration: 1h}
"""
LARGE = "{type: workload.requested, workload: large, resources: {gpu: 8}}"


def said(result):
    return " ".join(lines_of(result))


def test_the_commands_tell_the_planned_start_the_loan_and_the_expiry(run, tmp_path):
    for name, text in (("fleet", FLEET), ("large", LARGE)):
        (tmp_path / f"{name}.yaml").write_text(text)
    run("apply", "-f", tmp_path / "fleet.yaml")
    assert "its planned start is 20" in said(run("plan", "-f", tmp_path / "large.yaml"))
    large = said(run("place", "large", "-r", "gpu=8", code=4))
    assert "where room is held for it; its planned start is 20" in large
    assert "its planned start is 20" in said(run("explain", "large"))

    short = said(run("place", "short", "-r", "gpu=1", "--duration", "600"))
    assert "short is placed on a, in room held for large" in short
    shown = said(run("show", "short"))
    assert "may be evicted if it runs past" in shown and "duration 10m" in shown

    late = said(run("place", "late", "-r", "gpu=1", "--wait-timeout", "0s", "--wait", code=4))
    assert "late is released (expired)" in late and "Room on a is held for large" in late
    assert "last waiting (insufficient_capacity)" in said(run("show", "late"))
