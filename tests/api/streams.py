import json


def events_in(text):
    """The events of a whole stream, each checked against its `id` and `event` lines."""
    found = []
    for block in text.split("\n\n")[:-1]:
        fields = dict(line.split(": ", 1) for line in block.split("\n"))
        if "data" in fields:
            found.append(event := json.loads(fields["data"]))
            assert (fields["id"], fields["event"]) == (str(event["seq"]), event["type"])
    return found


async def stored(http, **parameters):
    response = await http.get("/events", params={"follow": "false"} | parameters)
    assert response.status_code == 200, response.text
    return events_in(response.text)
