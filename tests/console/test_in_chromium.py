"""The console as a person sees it, in Chromium, over a running Billet."""

import json
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import pytest_asyncio
from playwright.async_api import expect

import billet
from billet_scheduling.model.stay import Cause, Ending
from billet_scheduling.views.periods import DAY
from tests.console.fleets import gpu_fleet, report, send, three_targets
from tests.console.histories import a_stay, now_us, store
from tests.console.running import DESKTOP, PHONE, chromium

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("console")]
expect.set_options(timeout=60_000)

MARKUP = """<img src=x onerror="document.title='run'"><script>alert(1)</script>{{7*7}}"""
AWKWARD_IDS = [MARKUP, "..", "/subscriptions/a/../b//c?d=1&e#f%2F+ g", " É 名前 ", "x" * 512]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as launched:
        yield launched


@pytest_asyncio.fixture(loop_scope="module")
async def client(billet_url, pool_name):
    async with billet.connect(billet_url, pool=pool_name, timeout_s=90) as connected:
        yield connected


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, console, pool_name):
    """Opens a page of the test's pool. A script error, a breach of the policy or a dialog fails."""
    pages, faults = [], []

    async def open_page(path="", **options):
        page = await browser.new_page(**{"viewport": DESKTOP} | options)
        pages.append(page)
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda sent: sent.url.startswith(console.url) or faults.append(sent))
        await page.goto(f"{console.url}/pools/{pool_name}{path}")
        return page

    yield open_page
    for page in pages:
        await page.close()
    assert faults == []


async def overflows(page):
    return await page.evaluate("document.documentElement.scrollWidth > innerWidth")


async def test_without_javascript_the_map_leads_to_each_workloads_story(client, visit):
    await three_targets(client)
    await client.configure(billet.TargetConfigured(name="mgmt-4", schedulable=False))
    page = await visit(java_script_enabled=False)
    await expect(page.locator(".tile")).to_contain_text(["full", "reserved", "stale", "cordoned"])
    await expect(page.locator("#line")).to_contain_text("needs 64 cpu")
    await expect(page.locator("#live")).to_be_hidden()

    await page.locator(".legend").get_by_text("reserved").click()
    await expect(page.locator(".tile .name")).to_have_text(["mgmt-2"])
    await page.locator(".tile").click()
    await page.get_by_role("link", name="web").click()
    await expect(page.locator("#why")).to_contain_text("mgmt-2 won")
    await expect(page.locator("#timeline li")).to_contain_text(["requested", "placed"])
    await expect(page.locator("#verdicts tbody tr")).to_contain_text(
        ["rank 1", "insufficient cpu", "stale"]
    )
    trace = urlsplit(await page.locator("#trace").get_attribute("href"))
    [pane] = json.loads(parse_qs(trace.query)["panes"][0]).values()
    assert (trace.netloc, trace.path) == ("grafana.example", "/ops/explore")
    assert pane["queries"][0]["query"] == (await client.show("web")).trace_id


async def test_the_form_counts_what_fits_and_keeps_a_mistake_to_be_corrected(client, visit):
    await three_targets(client)
    page = await visit("/fit", java_script_enabled=False)
    await page.get_by_label("cpu").fill("4")
    await page.get_by_label("memory").fill("8GB")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("8Gi")
    await expect(page.get_by_label("cpu")).to_have_value("4")

    await page.get_by_label("memory").fill("8Gi")
    await page.keyboard.press("Enter")
    await expect(page.locator(".huge")).to_have_text(["3", "7"])
    await expect(page.locator("#now")).to_contain_text("First to run out: cpu")


async def test_a_live_page_changes_under_the_viewer_without_disturbing_them(client, visit):
    await send(client, [report(f"node-{n}", capacity={"cpu": 8}) for n in range(1, 40)])
    page = await visit(viewport={"width": 1440, "height": 500})
    search = page.get_by_role("searchbox")
    await page.keyboard.press("/")
    await page.keyboard.type("half-typ")
    await page.keyboard.press("ArrowLeft")
    await page.evaluate("scrollTo(0, 60)")
    await client.place(billet.WorkloadRequested(workload="gated", gates=["later"]))
    await expect(page.locator("#line")).to_contain_text("gated")
    assert await page.evaluate("scrollY") == 60
    await page.keyboard.type("!")
    await expect(search).to_have_value("half-ty!p")

    link = page.locator("#targets").get_by_role("link", name="node-30")
    await link.focus()
    await client.configure(billet.TargetCordoned(name="node-30"))
    await expect(page.locator("#targets tbody tr").first).to_contain_text("node-30")
    await expect(link).to_be_focused()


async def test_a_page_says_when_it_is_cut_off_and_can_be_frozen(client, visit):
    await client.place("giant", {"cpu": 64})
    page = await visit("/waiting")
    await page.context.set_offline(True)
    await expect(page.get_by_role("status")).to_contain_text("does not answer")
    await expect(page.locator("#line")).to_contain_text("giant")

    await page.context.set_offline(False)
    await page.clock.install()
    await page.locator("#live").click()
    await client.release("giant")
    await page.clock.run_for(60_000)
    await expect(page.locator("#live")).to_have_text("Frozen")
    await expect(page.locator("#line")).to_contain_text("giant")
    await page.locator("#live").click()
    await expect(page.locator("#empty")).to_contain_text("Nothing is waiting")
    await expect(page.locator("#offline")).to_be_empty()


async def test_an_error_page_is_not_called_live_until_it_has_filled_in(client, visit):
    page = await visit("/workload?id=late")
    await expect(page.locator("#live")).to_have_text("Retrying")
    await client.place("late")
    await expect(page.locator("h1")).to_have_text("late")
    await expect(page.locator("#live")).to_have_text("Live")


async def test_long_ids_that_differ_in_the_middle_can_be_told_apart(client, visit):
    for group in ("red", "blue"):
        await client.place(f"/subscriptions/{'0' * 36}/groups/{group}/{'x' * 60}/clusters/prod")
    page = await visit("/waiting", viewport=PHONE)
    await expect(page.locator("#line tbody a")).to_have_text(
        ["…/red/…/clusters/prod", "…/blue/…/clusters/prod"]
    )


async def test_awkward_ids_and_labels_stay_text_and_fit_a_phone(client, visit):
    await client.report(*report("a.b", capacity={"cpu": 1}, labels={MARKUP: MARKUP}))
    page = await visit("/waiting", viewport=PHONE)
    for workload in AWKWARD_IDS:
        request = billet.WorkloadRequested(
            workload=workload, gates=[MARKUP], metadata={"note": "left\u202eright"}
        )
        await client.place(request)
    links = page.locator("#line tbody a")
    await expect(links).to_have_count(len(AWKWARD_IDS))  # These came by a live update.
    assert await page.locator("main :is(img, script)").count() == 0
    assert not await overflows(page)

    addresses = await links.evaluate_all("links => links.map(link => link.href)")
    titles = []
    for address in addresses:
        await page.goto(address)
        titles.append(await page.locator("h1").text_content())
        assert "left\\u202eright" in await page.locator("#request").text_content()
        assert not await overflows(page)
    assert sorted(titles) == sorted(AWKWARD_IDS)

    for path in ("/targets/a.b", "?" + urlencode({"by": MARKUP, "q": "<img"})):
        await page.goto(addresses[0].partition("/workload")[0] + path)
        assert "<img src=x" in await page.locator("main").text_content()
        assert await page.locator("main :is(img, script)").count() == 0
        assert not await overflows(page)


async def test_a_large_fleet_opens_block_by_block_from_the_keyboard(client, visit):
    await gpu_fleet(client, 120)
    page = await visit(color_scheme="dark")
    await expect(page.locator(".blocks a")).to_have_count(2)
    await expect(page.locator("#targets tbody tr")).to_have_count(50)
    await expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 23)")

    await page.get_by_role("link", name="Skip the map").focus()
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".tile")).to_have_count(20)
    await expect(page.locator(".tile .name").last).to_have_text("west-40")

    await page.set_viewport_size(PHONE)
    assert not await overflows(page)
    await page.get_by_role("link", name="Queues", exact=True).click()
    await expect(page.locator(".branch a")).to_have_text(
        ["research", "speech", "vision", "serving"]
    )
    assert not await overflows(page)
    await page.get_by_role("link", name="research").click()
    await page.get_by_role("searchbox").fill("XL")
    await page.keyboard.press("Enter")
    await expect(page.locator("#found tbody th")).to_have_text(["vision/detector-xl"])


async def test_devices_nodes_and_models_are_shown_as_text_and_the_form_takes_pods(client, visit):
    nodes = {"n1": {"gpu": 6}, "n2": {"gpu": 6}}
    group = billet.NodeGroup(name=MARKUP, labels={"model": "t4"}, capacity={"gpu": 8}, nodes=nodes)
    devices = {"gpu": {"0": 0.4, MARKUP: 0}}
    await client.configure(billet.PoolConfigured(models={"gpu": "model"}))
    await send(
        client,
        [
            report("host", capacity={"gpu": 2}, devices=devices, labels={"model": "a100"}),
            report("cluster", capacity={"gpu": 16}, requested={"gpu": 12}, node_groups=[group]),
        ],
    )
    await client.place("train", pods=[billet.PodSet(resources={"gpu": 4})])
    page = await visit(viewport=PHONE, java_script_enabled=False)
    await expect(page.locator("#models tbody th")).to_have_text(["gpu:a100", "gpu:t4"])
    pool_url = page.url
    for path, section, words in (
        ("/targets/host", "#devices", f"{MARKUP} 1 free"),
        ("/targets/cluster", "#nodes", "2 nodes with 2 free"),
        ("/workload?id=train", "#verdicts", "fragmented gpu"),
        ("/fit?pods=0", "#answer", "is not a whole number from 1"),
    ):
        await page.goto(pool_url + path)
        await expect(page.locator(section)).to_contain_text(words)
        assert await page.locator("main :is(img, script)").count() == 0
        assert not await overflows(page)

    await page.goto(f"{pool_url}/fit?r.gpu=2")
    await page.get_by_label("Number of pods").fill("2")
    await page.get_by_label("Node labels").fill("model=t4")
    await page.keyboard.press("Enter")
    await expect(page.locator("#answer h2")).to_have_text("Room for gpu=4 in 2 pods")
    await expect(page.locator("#now")).to_contain_text("1 on gpu:t4")


async def test_a_concerns_command_is_not_broken_across_lines_on_a_phone(client, visit):
    await client.configure(billet.PoolPaused())
    page = await visit(viewport=PHONE)
    command = page.locator("#attention code").first
    await expect(command).to_contain_text("resume")
    for width in range(360, 480, 10):
        await page.set_viewport_size({"width": width, "height": PHONE["height"]})
        assert await command.evaluate("code => code.getClientRects().length") == 1
        assert not await overflows(page)


async def test_awkward_names_in_history_stay_text_and_fit_a_phone(client, visit, shared_billet):
    await client.report(*report("a", capacity={"cpu": 99}))
    ending = Ending(cause=Cause.EVICTED, reason="preempt", message=MARKUP, claimant=MARKUP)
    stays = [
        a_stay(
            name, {"cpu": 1}, now_us() - 20 * DAY, 19 * DAY, metadata={MARKUP: name}, ending=ending
        )
        for name in (*AWKWARD_IDS, "left\u202eright")
    ]
    await store(shared_billet.database_url, client.pool, stays)
    page = await visit("/usage", viewport=PHONE, color_scheme="dark")
    pool_url = page.url.removesuffix("/usage")
    await expect(page.get_by_label("Key")).to_be_hidden()
    await page.locator("select").select_option("metadata")
    await page.get_by_label("Key").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(page.locator("#over-time .area")).to_have_count(len(stays))
    await expect(page.locator("#over-time .chart ul")).to_contain_text("left\\u202eright")

    for address, section in (
        (page.url, "#groups"),
        (f"{pool_url}/evictions", "#evictions"),
        (f"{pool_url}/workload?id={'x' * 512}", "#history"),
        (f"{pool_url}/forecast", "#resources"),
    ):
        await page.goto(address)
        await expect(page.locator(section)).to_be_visible()
        assert await page.locator("main :is(img, script)").count() == 0
        assert not await overflows(page)
