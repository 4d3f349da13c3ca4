"""Placement sync: records what the provisioner really did."""

from billet import subjects
from billet_runtime.ordered.reader import OrderedReader
from billet_runtime.process import Process
from billet_runtime.writer import Writer


async def serve(process: Process) -> None:
    async with Writer.running(process) as writer:
        await OrderedReader(writer, subjects.PROVISIONING_STREAM, writer.apply_facts).run()
