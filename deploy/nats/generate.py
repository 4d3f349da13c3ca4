"""Turns a list of logins into NATS accounts: python generate.py logins.toml > accounts.conf

NATS does not check a message's reply subject against its sender's permissions. In one shared
account, any publisher could have the server's own acknowledgement sent into a stream, or to the
JetStream API. So the streams live in Billet's account, and every other login has an account of
its own, joined to Billet's only by the subjects of its roles. Its permissions list the same
subjects again, so that a mistake gets an error and not silence.
"""

import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from billet import subjects
from billet._transport import event_consumers
from billet.errors import BilletError

HOME = "BILLET"
# An account without JetStream answers `$JS.API` itself, with a refusal. Under another name, the
# request gets through to Billet's account.
API, API_DETOUR = "$JS.API.CONSUMER", "JS.BILLET.CONSUMER"


def matching(pattern):
    return Annotated[str, msgspec.Meta(pattern=rf"\A{pattern}\Z")] | None


class Login(msgspec.Struct, forbid_unknown_fields=True):
    roles: Annotated[
        set[Literal["service", "operator", "requester", "provisioner", "agent", "viewer", "api"]],
        msgspec.Meta(min_length=1),
    ]
    pools: list[str] = []
    targets: list[str] = []
    password_env: matching(r"[A-Za-z_][A-Za-z0-9_]*") = None
    password_hash: matching(r"\$2[abxy]\$[$./A-Za-z0-9]+") = None
    nkey: matching(r"U[A-Z2-7]{55}") = None


@dataclass
class Rights:
    sends: list[str] = field(default_factory=list)
    """To JetStream, whose replies NATS carries back into the login's own account."""
    asks: list[str] = field(default_factory=list)
    """To the query service, which replies only to an inbox."""
    hears: list[str] = field(default_factory=list)


def rights_of(name, login):
    rights = Rights()
    for pool in dict.fromkeys(login.pools):
        grant(rights, login.roles, pool, login.targets)
    if rights.asks:
        rights.hears.append(f"_INBOX.{name}.>")
    return rights


def grant(rights, roles, pool, targets):
    if "api" in roles:
        # It sends for every role, and its own tokens say who may. It needs no durable consumer.
        rights.sends += [
            subjects.config(pool),
            subjects.workload(pool),
            subjects.provisioning(pool),
        ]
        rights.sends.append(f"{subjects.PREFIX}.report.{pool}.>")
    if "operator" in roles:
        rights.sends.append(subjects.config(pool))
    if "operator" in roles or "requester" in roles:
        rights.sends.append(subjects.workload(pool))
    if "provisioner" in roles:
        migrator = event_consumers.migrator_consumer(pool)
        rights.sends.append(subjects.provisioning(pool))
        for consumer in (event_consumers.provisioner_consumer(pool), migrator):
            rights.sends += [
                f"{event_consumers.api_subject('CREATE', consumer)}.{subjects.event(pool)}",
                # Newer servers put two more parts before the stream's name.
                *(f"$JS.ACK.{lead}{subjects.EVENTS_STREAM}.{consumer}.>" for lead in ("", "*.*.")),
            ]
        rights.sends += [event_consumers.api_subject(verb, migrator) for verb in ("INFO", "DELETE")]
    if "agent" in roles:
        rights.sends += dict.fromkeys(subjects.report(pool, target) for target in targets)
    if roles == {"agent"}:
        rights.hears += [subjects.event(pool, kind) for kind in ("capacity.updated", "input.*")]
        return
    # Every other role is also a viewer.
    history = event_consumers.history_consumer(pool)
    rights.sends += [
        f"{event_consumers.api_subject('CREATE', history)}.{subjects.event(pool)}",
        event_consumers.api_subject("DELETE", history),
    ]
    rights.asks.append(subjects.query(pool, ">"))
    rights.hears.append(subjects.event(pool))


def check(name, login):
    if not subjects.is_pool_name(name):
        raise BilletError("name it with lower-case letters, digits, '-' and '_'")
    if sum(map(bool, (login.password_env, login.password_hash, login.nkey))) != 1:
        raise BilletError("give it one of password_env, password_hash and nkey")
    if "service" in login.roles:
        if len(login.roles) > 1 or login.pools:
            raise BilletError("the service may do all, in every pool; give it nothing more")
    elif not login.pools:
        raise BilletError('give it its pools, such as pools = ["default"]')
    if "api" in login.roles and len(login.roles) > 1:
        raise BilletError("the role api has all that `billet api` needs; give it no other")
    for pool in login.pools:
        subjects.pool_name(pool)
    if ("agent" in login.roles) != bool(login.targets):
        raise BilletError("the role agent and a list of targets go together")
    for target in login.targets:
        subjects.dotted_name(target)


def read_logins(text):
    logins = {}
    for name, table in tomllib.loads(text).items():
        try:
            logins[name] = msgspec.convert(table, Login)
            check(name, logins[name])
        except (msgspec.ValidationError, BilletError) as error:
            raise BilletError(f"login {name!r}: {error}") from None
    if not any("service" in login.roles for login in logins.values()):
        raise BilletError('no login has roles = ["service"]; add one')
    return logins


def block(opening, lines, closing):
    return [opening, *(f"  {line}" for line in lines), closing]


def listed(key, items):
    return block(f"{key}: [", items, "]") if items else []


def identity(name, login):
    if login.nkey:
        return f"nkey: {login.nkey}"
    password = f"${login.password_env}" if login.password_env else f'"{login.password_hash}"'
    return f'user: "{name}", password: {password}'


def detoured(subject):
    return subject.replace(API, API_DETOUR)


def imported(kind, account, subject):
    renamed = f', to: "{detoured(subject)}"' if subject.startswith(API) else ""
    return f'{{{kind}: {{account: "{account}", subject: "{subject}"}}{renamed}}}'


def home_account(logins, rights):
    users = [f"{{{identity(n, login)}}}" for n, login in logins.items() if n not in rights]
    exports = [
        *(f'{{service: "{root}.>"}}' for root in (subjects.PREFIX, API, "$JS.ACK")),
        *(f'{{stream: "{root}.>"}}' for root in (f"{subjects.PREFIX}.event", "_INBOX")),
    ]
    imports = [imported("stream", name, s) for name, its in rights.items() for s in its.asks]
    lines = [*listed("users", users), *listed("exports", exports), *listed("imports", imports)]
    return block(f"{HOME}: {{", ["jetstream: enabled", *lines], "}")


def own_account(name, login, rights):
    detours = {subject: detoured(subject) for subject in rights.sends if subject.startswith(API)}
    publish = [f'"{subject}"' for subject in (*rights.sends, *detours.values(), *rights.asks)]
    subscribe = [f'"{subject}"' for subject in rights.hears]
    if not rights.asks:
        subscribe.append('"_INBOX.>"')  # Only the replies to its own messages come there.
    permissions = [*listed("publish", publish), *listed("subscribe", subscribe)]
    user = [identity(name, login), *block("permissions: {", permissions, "}")]
    imports = [
        *(imported("service", HOME, subject) for subject in rights.sends),
        *(imported("stream", HOME, subject) for subject in rights.hears),
    ]
    exports = [f'{{stream: "{subject}", accounts: [{HOME}]}}' for subject in rights.asks]
    lines = [*block("users: [{", user, "}]"), *listed("imports", imports)]
    lines += listed("exports", exports)
    if detours:
        lines += block("mappings: {", (f'"{a}": "{b}"' for a, b in detours.items()), "}")
    return block(f'"{name}": {{', lines, "}")


def configuration(text):
    logins = read_logins(text)
    rights = {n: rights_of(n, login) for n, login in logins.items() if "service" not in login.roles}
    accounts = home_account(logins, rights)
    for name, its in rights.items():
        accounts += own_account(name, logins[name], its)
    lines = ["# Written by generate.py. Change the list of logins, and run that again."]
    return "\n".join([*lines, *block("accounts: {", accounts, "}"), ""])


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python generate.py logins.toml > accounts.conf")
    try:
        print(configuration(Path(sys.argv[1]).read_text(encoding="utf-8-sig")), end="")
    except (BilletError, OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        sys.exit(f"error: {sys.argv[1]}: {error}")
