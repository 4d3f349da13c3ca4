"""A comparison as one HTML page, which loads nothing else."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from billet_services import charts, formatting
from billet_services.cli.simulate import wording
from billet_services.cli.simulate.results import Comparison

_STYLE = """
:root { color-scheme: light dark; --rule: light-dark(#e1e4e9, #2a3039); }
* { box-sizing: border-box; }
body {
  max-width: 76rem; margin: 0 auto; padding: 1.25rem 0.75rem;
  font: 0.875rem/1.45 system-ui, sans-serif; overflow-wrap: break-word;
  background: light-dark(#f4f5f7, #101317); color: light-dark(#1b212b, #e2e6ec);
}
h1 { margin: 0; font-size: 1.35rem; }
h2 { margin: 0 0 0.6rem; font-size: 1rem; }
h3 { margin: 0 0 0.4rem; font-size: inherit; }
p { margin: 0.25rem 0 1rem; }
p, thead { color: light-dark(#59626f, #9ba5b3); }
section {
  margin-bottom: 0.75rem; padding: 0.9rem; border: 1px solid var(--rule); border-radius: 8px;
  background: light-dark(#fff, #181c22);
}
.pair {
  display: grid; gap: 1rem 2rem;
  grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr));
}
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3rem 0 0.3rem clamp(0.4rem, 2vw, 2rem); text-align: right; font-weight: 400; }
thead th { max-width: 12rem; vertical-align: bottom; }
td { white-space: nowrap; }
tbody tr { border-top: 1px solid var(--rule); }
tbody th { text-align: left; }
th:first-child { padding-left: 0; }
summary { margin-top: 0.75rem; cursor: pointer; }
@media (max-width: 36rem) {
  section { padding: 0.6rem; }
  table { width: 100%; font-size: 0.75rem; }
  thead th { font-size: 0.6875rem; }
}
section > ul { margin: 0; padding-left: 1.2rem; }
"""
_MOST_GROUPS_DRAWN = 12
_DASH = 4
_TIME_STEPS_S = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600)


def page(comparison: Comparison) -> str:
    title = f"Simulation of {formatting.counted(comparison.jobs, 'job')}"
    names = [one.name for one in comparison.setups]
    summary = ([name, *figures] for name, figures in wording.summary(comparison))
    stopped = "".join(f"<li>{_text(line)}</li>" for line in wording.unfinished(comparison))
    sections = {
        "Summary": _table(["", *names], summary, row_headers=1),
        "Over time, from the first arrival": _over_time(comparison),
        f"Waits by size, in {comparison.resource}": _waits(comparison, wording.by_size(comparison)),
        "Waits by queue": _waits(comparison, wording.by_queue(comparison)),
        "Never ran to the end": stopped and f"<ul>{stopped}</ul>",
    }
    body = "\n".join(
        f"<section><h2>{_text(heading)}</h2>{html}</section>"
        for heading, html in sections.items()
        if html
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}{charts.STYLE}{_dashes(len(names))}</style></head>\n"
        f"<body><h1>{title}</h1><p>From {_text(comparison.source)}. "
        f"A wait lasts from a job's arrival to its first start.</p>\n{body}\n</body></html>\n"
    )


def _dashes(lines: int) -> str:
    """Each line has shorter dashes than the one below it, so that equal lines all show."""
    return "".join(
        f".chart .dashed.series-{n}, .chart .series-{n} .dashed "
        f"{{ stroke-dasharray: {_DASH * (lines - n)} {_DASH * n}; }}\n"
        for n in range(1, lines)
    )


def _over_time(comparison: Comparison) -> str:
    setups, resource, step_s = comparison.setups, comparison.resource, comparison.step_s
    end_s = max(one.span_s for one in setups)
    days_s = max(86400, charts.round_ticks(end_s, 5, unit=86400)[1])
    tick_s = next((step for step in _TIME_STEPS_S if end_s / step <= 5), days_s)
    x = charts.Axis([tick_s * n for n in range(int(end_s / tick_s) + 1)], wording.span)

    def lines(values: Iterable[Sequence[float]]) -> list[charts.Series]:
        return [
            charts.Series(
                formatting.printable(setup.name),
                [((n + 0.5) * step_s, value) for n, value in enumerate(of_one)],
                is_dashed=setup is not setups[0],
            )
            for setup, of_one in zip(setups, values, strict=True)
        ]

    shares = [[held / (one.capacity.get(resource) or 1) for held in one.held] for one in setups]
    most_waiting = max(4, *(count for one in setups for count in one.waiting))
    use = charts.Axis([0, 0.25, 0.5, 0.75, 1], "{:.0%}".format)
    count = charts.Axis(charts.round_ticks(most_waiting), "{:,.0f}".format, "{:,.1f}".format)
    titles = f"Share of {resource} in use", "Jobs waiting"
    return _pair(
        (titles[0], charts.line_chart(titles[0], lines(shares), x, use)),
        (titles[1], charts.line_chart(titles[1], lines(one.waiting for one in setups), x, count)),
    )


def _waits(comparison: Comparison, groups: list[wording.Group]) -> str:
    if not groups:
        return ""
    names = [formatting.printable(one.name) for one in comparison.setups]
    largest = sorted(groups, key=lambda group: -group.waits[0].jobs)[:_MOST_GROUPS_DRAWN]
    drawn = [
        (formatting.shortened(formatting.printable(group.name), 36), group.waits)
        for group in groups
        if group in largest
    ]
    means = [(name, [one.mean_s for one in waits]) for name, waits in drawn]
    longest = [(name, [one.longest_s for one in waits]) for name, waits in drawn]
    pair = _pair(
        ("Mean wait", charts.bar_chart("Mean wait", names, means, wording.span)),
        ("Longest wait", charts.bar_chart("Longest wait", names, longest, wording.span)),
    )
    table = _table(
        ["", "", *wording.WAIT_HEADERS], wording.wait_rows(comparison, groups), row_headers=2
    )
    return f"{pair}<details><summary>All figures</summary>{table}</details>"


def _pair(*titled: tuple[str, str]) -> str:
    cells = "".join(f"<div><h3>{_text(title)}</h3>{chart}</div>" for title, chart in titled)
    return f'<div class="pair">{cells}</div>'


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], row_headers: int) -> str:
    """The first `row_headers` cells of each row are headers."""
    head = "".join(f'<th scope="col">{_breakable(header)}</th>' for header in headers)
    body = "".join(
        "<tr>"
        + "".join(f'<th scope="row">{_breakable(cell)}</th>' for cell in row[:row_headers])
        + "".join(f"<td>{_text(cell)}</td>" for cell in row[row_headers:])
        + "</tr>"
        for row in rows
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll" tabindex="0">{table}</div>'


def _breakable(name: str) -> str:
    """A setup's name may be one long word, which would make its column too wide for a phone."""
    return re.sub(r"[_=./]", r"\g<0><wbr>", _text(name))


def _text(text: str) -> str:
    return escape(formatting.printable(text))
