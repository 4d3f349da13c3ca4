"""Writes the dashboards in ./dashboards. Run it after a change: a test compares the two."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import bargauge, prometheus, stat, table, tempo, timeseries
from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard as layout
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models.dashboard import (
    DynamicConfigValue,
    Threshold,
    ThresholdsMode,
    VariableOption,
    VariableRefresh,
    VariableSort,
)
from grafana_foundation_sdk.models.tempo import SearchTableType

PROMETHEUS = common.DataSourceRef("prometheus", "prometheus")
TEMPO = common.DataSourceRef("tempo", "tempo")
IN_POOL = 'pool="$pool"'
# Grafana escapes a variable that can have several values as a regular expression, even where it
# has only one. So `=` would never match a name with a dot, such as nvidia.com/gpu.
OF_RESOURCE = f'{IN_POOL}, resource=~"$resource"'


def gauge(name, selector, by):
    # `max`, not `sum`: when one replica takes over from another, both have series for a while.
    return f"max by ({by}) (billet_{name}{{{selector}}})"


def gained(series, by):
    """What a counter gained in five minutes. `increase` alone would miss a series' first value."""
    new = f"{series} unless last_over_time({series}[1h] offset 5m)"
    return f"sum by ({by}) (({new}) or increase({series}[5m]))"


def counted(name, by):
    return gained(f"billet_{name}_total", by)


def quantile(share, name, selector=""):
    buckets = gained(f"billet_{name}_seconds_bucket{{{selector}}}", "le, service")
    return f"histogram_quantile({share}, {buckets})"


def filled(panel, title, description, queries, *, instant=False):
    panel.title(title).description(description).datasource(PROMETHEUS)
    for number, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().ref_id(chr(ord("A") + number))
        query.expr(expression).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel


def levels(*steps):
    colours = [Threshold(None, "green"), *(Threshold(at, colour) for at, colour in steps)]
    return layout.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(colours)


def last_value():
    return options.ReduceDataOptions().calcs(["lastNotNull"])


def figure(title, description, expression, *, unit="short", worrying=None):
    panel = filled(stat.Panel(), title, description, {title: expression}, instant=True)
    steps = [] if worrying is None else [(worrying, "orange")]
    panel.thresholds(levels(*steps)).reduce_options(last_value())
    return panel.unit(unit).no_value("0").span(4).height(4)


def bars(title, description, queries, *steps):
    panel = filled(bargauge.Panel(), title, description, queries, instant=True)
    panel.orientation(common.VizOrientation.HORIZONTAL).reduce_options(last_value())
    return panel.thresholds(levels(*steps)).min(0).span(12).height(8)


def graph(title, description, queries, *, unit="short"):
    panel = filled(timeseries.Panel(), title, description, queries)
    panel.legend(options.VizLegendOptions().show_legend(True))
    panel.tooltip(options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI))
    # The data source's own step is a minute, which would hide a short burst.
    return panel.interval("5s").unit(unit).min(0).fill_opacity(10).span(12).height(8)


def stacked(panel):
    return panel.stacking(options.StackingConfig().mode(common.StackingMode.NORMAL)).fill_opacity(
        60
    )


def colour(name):
    return DynamicConfigValue("color", {"mode": "fixed", "fixedColor": name})


def capacity():
    parts = ("used", "reserved", "free", "ceiling")
    panel = graph(
        "$resource",
        "Free is on targets that take work now. The gap up to the ceiling needs a scale-up, or is "
        "on targets that are stale, cordoned or unhealthy. A model, such as gpu:a100, is a part of "
        "its resource.",
        {part: gauge(f"capacity_{part}", OF_RESOURCE, "resource") for part in parts},
    )
    for part, name in (("used", "blue"), ("reserved", "orange"), ("free", "green")):
        panel.override_by_name(part, [colour(name)])
    line = {
        "custom.stacking": {"mode": "none"},
        "custom.fillOpacity": 0,
        "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
    }
    panel.override_by_name(
        "ceiling", [colour("red"), *(DynamicConfigValue(*setting) for setting in line.items())]
    )
    return stacked(panel).repeat("resource").max_per_row(3).span(24)


def traces(title, description, query):
    search = tempo.Dataquery().ref_id("A").query_type("traceql").query(query).limit(50)
    delay = "A trace shows here after about 30 s."
    panel = table.Panel().title(title).description(f"{description} {delay}").datasource(TEMPO)
    panel.no_value(f"None found. {delay}")
    return panel.with_target(search.table_type(SearchTableType.TRACES)).span(24).height(10)


def choice(name, series):
    variable = layout.QueryVariable(name).label(name.title()).datasource(PROMETHEUS)
    variable.query(f"label_values({series}, {name})").sort(VariableSort.ALPHABETICAL_ASC)
    return variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)


def dashboard(name, variables, rows):
    board = layout.Dashboard(f"Billet {name}").uid(f"billet-{name}").tags(["billet"])
    board.refresh("10s").time("now-30m", "now").timezone("browser")
    other = "services" if name == "fleet" else "fleet"
    board.link(layout.DashboardLink(other.title()).url(f"/d/billet-{other}").keep_time(True))
    for variable in variables:
        board.with_variable(variable)
    number = 0
    for title, panels in rows.items():
        board.with_row(layout.Row(title).id(number := number + 1))
        for panel in panels:
            board.with_panel(panel.id(number := number + 1))
    return board.build()


def fleet():
    def total(name, selector, by):
        return f"sum({gauge(name, selector, by)})"

    allocated, share, demand = (
        gauge(f"queue_{part}", IN_POOL, "queue, resource")
        for part in ("allocated", "share", "demand")
    )
    holding = f'{IN_POOL}, phase=~"probing|nominated|placed|running|evicting"'
    room, ceiling = (gauge(f"capacity_{p}", IN_POOL, "resource") for p in ("room", "ceiling"))
    every_resource = choice("resource", f"billet_capacity_ceiling{{{IN_POOL}}}")
    every_resource.multi(True).include_all(True).current(VariableOption(True, "All", "$__all"))
    rows = {
        "Now": [
            figure("Targets", "In every state.", total("targets", IN_POOL, "state")),
            figure(
                "Stale targets",
                "With no fresh report, and not cordoned.",
                total("targets", f'{IN_POOL}, state="stale"', "state"),
                worrying=1,
            ),
            figure(
                "Holding", "Workloads that hold a target.", total("workloads", holding, "phase")
            ),
            figure("Waiting", "Workloads with no place.", total("waiting", IN_POOL, "reason")),
            figure(
                "Longest wait",
                "For any reason.",
                gauge("longest_wait_seconds", IN_POOL, "pool"),
                unit="s",
                worrying=900,
            ),
            figure(
                "Overdue",
                "Placed, and in no report within provision_timeout.",
                gauge("workloads_overdue", IN_POOL, "pool"),
                worrying=1,
            ),
            bars(
                "Full",
                "The part of the ceiling that can take no new workload.",
                {"{{resource}}": f"1 - {room} / ({ceiling} > 0)"},
                (0.75, "yellow"),
                (0.9, "red"),
            )
            .unit("percentunit")
            .max(1),
            stacked(
                graph("Targets", "By state.", {"{{state}}": gauge("targets", IN_POOL, "state")})
            ),
        ],
        "Used, reserved and free, against the ceiling": [capacity()],
        "Failover": [
            stacked(
                graph(
                    "Failure domains",
                    "By whether the pool would survive their loss. Empty without survive_loss_of.",
                    {"{{state}}": gauge("failover_domains", IN_POOL, "state")},
                )
            )
            .override_by_name("covered", [colour("green")])
            .override_by_name("at_risk", [colour("red")]),
            bars(
                "Workloads with no place after a loss",
                "For the ten domains whose loss would be worst. At 0, the pool would survive it.",
                {"{{domain}}": f"topk(10, {gauge('failover_without_place', IN_POOL, 'domain')})"},
                (1, "red"),
            ),
        ],
        "Waiting": [
            stacked(
                graph(
                    "Waiting, by reason",
                    "`billet explain ID` tells more of each.",
                    {"{{reason}}": gauge("waiting", IN_POOL, "reason")},
                )
            ),
            graph(
                "Longest wait, by reason",
                "How long the oldest has had no place.",
                {"{{reason}}": gauge("longest_wait_seconds", IN_POOL, "reason")},
                unit="s",
            ),
        ],
        "Queues": [
            bars(
                "Allocation against fair share",
                "Above 100%, a queue's preemptible workloads can be reclaimed.",
                {"{{queue}} {{resource}}": f"{allocated} / ({share} > 0)"},
                (1.001, "orange"),
            ).unit("percentunit"),
            graph(
                "Demand beyond allocation",
                "What waits in each queue, as a part of the pool's ceiling.",
                {
                    "{{queue}} {{resource}}": f"({demand} - {allocated})"
                    f" / on (resource) group_left () ({ceiling} > 0)"
                },
                unit="percentunit",
            ),
            graph(
                "Queues: $resource",
                "Only resources that some queue's quota names are shared out.",
                {
                    f"{{{{queue}}}} {part}": gauge(f"queue_{part}", OF_RESOURCE, "queue")
                    for part in ("allocated", "share", "quota")
                },
            )
            .repeat("resource")
            .max_per_row(3)
            .span(24),
        ],
    }
    return dashboard("fleet", [choice("pool", "billet_targets"), every_resource], rows)


def services():
    placement = 'service="placement"'
    rows = {
        "Decisions": [
            graph(
                "Decision latency",
                "From stored in NATS to answered, for the oldest message of each batch.",
                {f"p{n}": quantile(n / 100, "decision_latency", placement) for n in (50, 90, 99)},
                unit="s",
            ),
            graph(
                "Transaction time, p99",
                "A pool's lock is held for about this long.",
                {"{{service}}": quantile(0.99, "batch_duration")},
                unit="s",
            ),
            graph("Messages", "In five minutes.", {"{{service}}": counted("messages", "service")}),
            graph("Events", "In five minutes.", {"{{type}}": counted("events", "type")}),
        ],
        "Keeping up": [
            graph(
                "Consumer lag",
                "The age of the oldest message that is not yet handled.",
                {"{{stream}}": gauge("consumer_lag_seconds", "", "stream")},
                unit="s",
            ).span(8),
            graph(
                "Backlog",
                "Messages that are not yet handled.",
                {"{{stream}}": gauge("consumer_backlog", "", "stream")},
            ).span(8),
            graph(
                "Outbox age",
                "How long the oldest committed event has waited to be published.",
                {"oldest": "max(billet_outbox_age_seconds)"},
                unit="s",
            ).span(8),
        ],
        "Trouble": [
            graph(
                "Rejections",
                "In five minutes. `billet events` shows each one's message.",
                {"{{pool}} {{reason}}": counted("rejections", "pool, reason")},
            ).span(8),
            graph(
                "Drift and overdue",
                "In five minutes.",
                {f"{{{{pool}}}} {name}": counted(name, "pool") for name in ("drifts", "overdue")},
            ).span(8),
            bars(
                "Since the last heartbeat",
                "Of each service's freshest replica. Up to one export interval is normal.",
                {
                    "{{service}}": "time() - max by (service) "
                    "(max_over_time(billet_heartbeat_time_seconds[1h]))"
                },
                (180, "red"),
            )
            .unit("s")
            .span(8),
        ],
        "Traces": [
            traces(
                "Workloads whose ID holds: $workload",
                "Type any part of an ID into the box at the top.",
                "{ span.billet.workload =~ `(?i).*${workload:regex}.*` }"
                " | select(name, span.billet.target, span.billet.why)",
            ),
            traces(
                "Recent traces",
                "One for each workload's life, and one for each rejection.",
                '{ span.billet.pool != "" } | select(name, span.billet.workload)',
            ),
        ],
    }
    return dashboard("services", [layout.TextBoxVariable("workload").label("Workload ID")], rows)


def files():
    return {
        f"{board.uid}.json": json.dumps(board, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for board in (fleet(), services())
    }


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / "dashboards" / name).write_text(text)
