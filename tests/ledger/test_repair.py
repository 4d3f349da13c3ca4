from msgspec.structs import replace

from billet_scheduling.model.workload import Resize
from billet_services.doctor.reservations import ReservationAudit, repair
from tests.support.ledger import a_running_workload, a_target, a_workload, load, put, rows


async def test_a_repair_corrects_documents_and_rows_and_spares_other_pools(database):
    stray = a_workload("stray", on="t1", phase="running", seen=True)
    for name in ("p", "q"):
        records = [a_target(ready=["stray", "fine"]), stray, a_running_workload("fine", "t1")]
        await put(database, *records, a_workload("bare", on="t1", reserved=()), name=name)
    faults = (await ReservationAudit.read(database, "p")).faults()
    assert faults.keys() == {"stray", "bare"}

    await repair(database, "p", list(faults))
    assert (await ReservationAudit.read(database, "p")).faults() == {}
    assert (await load(database)).workloads["stray"].reserved == ()
    stored = await rows(database, "SELECT pool, workload FROM reservations")
    assert stored == [("p", "bare"), ("q", "stray")]


async def test_the_growth_of_a_resize_is_a_reservation_like_any_other(database):
    resize = Resize(resources={"cpu": 99_000}, arrival=1, since=1)
    growing = replace(a_running_workload("vm", "t1"), resize=resize)
    await put(database, a_target(ready=["vm"]), growing)
    assert (await ReservationAudit.read(database, "p")).faults() == {}

    await rows(database, "DELETE FROM reservations")
    assert "lacks its reservation" in (await ReservationAudit.read(database, "p")).faults()["vm"]
    await repair(database, "p", ["vm"])
    assert (await ReservationAudit.read(database, "p")).faults() == {}
