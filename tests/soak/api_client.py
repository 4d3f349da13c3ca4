"""A client of the HTTP API that outlasts every fault, and adds to the records of a `Client`.

It takes the API at its word: a message that got a reply is never sent again, even after a wipe.
"""

import asyncio
import contextlib

import httpx
import msgspec

from tests.soak.record import Reply

_TRY_AGAIN = (429, 503)
_EXPIRED = 410


class ApiClient:
    def __init__(self, client, url):
        self._client = client
        self._tasks = set()
        self._http = httpx.AsyncClient(
            base_url=f"{url}/v1/pools/",
            trust_env=False,
            verify=False,  # There is no TLS, and loading the system's authorities is slow.
            timeout=20,  # Longer than the time between the comments of an idle stream of events.
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.aclose()

    def send(self, pool, subject, body, *, insist=True):
        """As `Client.send`."""
        record = self._client.record(pool)
        sent = self._client.note_sent(record, subject, body, insist=insist)
        self._start(self._deliver(record, sent, insist))
        return sent

    def follow(self, record):
        self._start(self._follow(record))

    def _start(self, coroutine):
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _deliver(self, record, sent, insist):
        method, path, body = _route(sent)
        headers = {"Idempotency-Key": sent.ref}
        while True:
            sent.tries += 1
            with contextlib.suppress(httpx.TransportError):
                url = f"{record.name}/{path}"
                response = await self._http.request(method, url, json=body, headers=headers)
                if response.status_code not in _TRY_AGAIN:
                    sent.reply = Reply(response.status_code, _body_of(response))
                    record.take_answer(sent.ref, sent.reply.body)
            if sent.answer or not insist:
                break
            await asyncio.sleep(0.5)
        sent.is_under_way = False

    async def _follow(self, record):
        last_id = None
        while True:
            headers = {"Last-Event-ID": last_id} if last_id else {}
            with contextlib.suppress(httpx.TransportError):
                async with self._http.stream(
                    "GET", f"{record.name}/events", headers=headers
                ) as got:
                    if got.status_code == _EXPIRED:
                        last_id = None
                    async for fields in _server_sent_events(got):
                        if not last_id:
                            record.streamed.start_after(int(fields["id"]))
                        last_id = fields["id"]
                        if "data" in fields:
                            record.streamed.hear(msgspec.json.decode(fields["data"]))
            await asyncio.sleep(0.3)


def _body_of(response):
    """The checker fails a reply that is not JSON, since it has no known reason."""
    is_json = "json" in response.headers.get("content-type", "")
    return response.json() if is_json else {"text": response.text}


def _route(sent):
    fields = {name: value for name, value in sent.body.items() if name not in ("type", "workload")}
    match sent.body["type"]:
        case "workload.requested":
            return "PUT", f"workloads/{sent.body['workload']}", fields
        case "workload.deleted":
            return "DELETE", f"workloads/{sent.body['workload']}", None
        case "capacity.reported":
            return "PUT", f"targets/{sent.subject.rpartition('.')[2]}/report", fields
    return "POST", "messages", sent.body


async def _server_sent_events(response):
    """Only those that have an ID. One that is broken off before its empty line does not count."""
    fields = {}
    async for line in response.aiter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line:
            if "id" in fields:
                yield fields
            fields = {}
