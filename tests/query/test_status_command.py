import json


def test_status_says_what_needs_a_person_and_what_to_do(run, pool_name):
    empty = run("status", "--check", code=4).stdout
    assert "This pool has no targets" in empty and empty.count(" agent`") == 1
    run("report", "a", "--capacity", "cpu=4")
    assert "Nothing needs attention." in run("status", "--check").stdout
    request = {"type": "workload.requested", "resources": {"cpu": 5}}
    run("apply", "-f", "-", input=json.dumps([request | {"workload": f"[b]{n}"} for n in range(6)]))

    lines = [" ".join(line.split()) for line in run("status").stdout.splitlines()]

    assert lines[1:6] == [
        "Targets 1 ready",
        "Workloads 6 waiting",
        "Waiting 6 insufficient_capacity",
        "",
        "6 waiting workloads can never fit",
    ]
    assert lines[6].startswith("[b]0 ")
    assert lines[-2] == "... and 1 more; --all lists them"
    assert f"`billet --pool {pool_name} explain ID`" in lines[-1]
    [concern] = json.loads(run("status", "--check", "--json", code=4).stdout)["concerns"]
    assert (concern["code"], len(concern["affected"])) == ("never_fits", 6)
