"""msgspec's errors have no codes, so decoding reads their text. These pin each text it reads."""

import json

import pytest

from billet_scheduling.messages import parse_message

REQUEST = "intent.p.workload", {"type": "workload.requested", "workload": "w"}
POLICY = "intent.p.config", {"type": "pool.configured"}
REPORT = "report.p.t", {"type": "capacity.reported"}


@pytest.mark.parametrize(
    ("base", "fields", "message"),
    [
        (REQUEST, {"priorty": 1}, "the message has an unknown field 'priorty'; did you mean prior"),
        (REQUEST, {"gang": {"x": 1}}, "gang has an unknown field 'x'; the fields are name, size"),
        (REPORT, {}, "observed_at is missing; add it"),
        (REQUEST, {"gang": {"name": "g"}}, "gang.size is missing; add it"),
        (POLICY, {"strategy": "x"}, "strategy: 'x' is not allowed; use spread or pack or balance"),
        (REPORT, {"observed_at": "noon"}, "observed_at: use RFC 3339 with an offset"),
        (REQUEST, {"priority": "high"}, "priority: expected `int`, got `str`; see the wire"),
    ],
)
def test_a_rejection_names_the_field_and_the_fix(base, fields, message):
    subject, body = base
    rejection = parse_message(f"billet.v1.{subject}", json.dumps(body | fields).encode()).command
    assert rejection.reason == "invalid"
    assert rejection.message.startswith(message)
