"""Bearer tokens. Only their hashes are stored, in a YAML file that is reread when it changes."""

import contextlib
import fcntl
import hashlib
import logging
import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import yaml
from msgspec import Meta, Struct

from billet import BilletError, subjects
from billet.errors import invalid, quoted
from billet_runtime.telemetry.logs import without_secrets

Role = Literal["viewer", "requester", "operator", "provisioner", "agent"]
EVERY_POOL = "*"

_PREFIX = "billet_"
_RETRY_S = 5
_HEADING = b"# Hashes of the tokens of `billet api`. Change them with `billet token`.\n"

_log = logging.getLogger(__name__)


class Grant(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the bearer of a token may do."""

    name: str
    role: Role
    pools: Annotated[list[str], Meta(min_length=1)]
    targets: Annotated[list[str], Meta(min_length=1)] | msgspec.UnsetType = msgspec.UNSET
    """If given, the only ones that it may report for. An empty list must not come to mean all."""
    queues: Annotated[list[str], Meta(min_length=1)] | msgspec.UnsetType = msgspec.UNSET
    """If given, it may see and change only the workloads in these."""
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]

    def check(self) -> None:
        """Raises `Rejected` for a name or a combination that cannot be right."""
        for name in (self.name, *(self.targets or ()), *(self.queues or ())):
            if subjects.dotted_name(name) != name:
                raise invalid(f"write {name} in lower case")
        for pool in self.pools:
            if pool != EVERY_POOL:
                subjects.pool_name(pool)
        if self.targets and self.role != "agent":
            raise invalid("only the role agent can be confined to targets")
        if self.queues and self.role not in ("viewer", "requester"):
            raise invalid("only the roles viewer and requester can be confined to queues")


class _Document(Struct, forbid_unknown_fields=True):
    tokens: list[Grant] | None = None


class _Loader(yaml.SafeLoader):
    """PyYAML would keep the last of two equal keys, and so could widen a token unnoticed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set[str]()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise invalid(f"line {key.start_mark.line + 1} repeats {quoted(name)}; keep one")
            seen.add(name)
        return super().construct_mapping(node, deep)


def new_token() -> str:
    return _PREFIX + secrets.token_hex(32)


def hash_of(token: str) -> str:
    """A token is 256 random bits, so it needs no salt, and no slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()


def read_grants(path: Path) -> list[Grant]:
    """Raises `BilletError` with the cause."""
    try:
        document = msgspec.convert(yaml.load(path.read_bytes(), _Loader), _Document | None)
        grants = (document and document.tokens) or []
        for grant in grants:
            grant.check()
    except FileNotFoundError:
        raise BilletError(f"{path} does not exist; make it with `billet token create`") from None
    except OSError as error:
        raise BilletError(f"cannot read the tokens in {path}: {error.strerror}") from None
    except (yaml.YAMLError, msgspec.MsgspecError, BilletError, RecursionError) as error:
        cause = " ".join(without_secrets(str(error)).split())
        cause += f"; use one of {', '.join(get_args(Role))}" if cause.endswith(".role`") else ""
        raise BilletError(f"cannot read the tokens in {path}: {cause}") from None
    for field in ("name", "sha256"):
        for value, count in Counter(getattr(grant, field) for grant in grants).items():
            if count > 1:
                raise BilletError(f"{path} has the {field} {value} twice; keep one")
    return grants


@contextlib.contextmanager
def changing_grants(path: Path) -> Iterator[list[Grant]]:
    """Yield the grants, and then store the list. A running API never sees half of the file."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.new")
    try:
        with contextlib.ExitStack() as stack:
            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            grants = read_grants(path) if path.exists() else []
            yield grants
            draft.write_bytes(_HEADING + msgspec.yaml.encode(_Document(grants)))
            if path.exists():
                _copy_access(path, draft)
            draft.replace(path)
    except OSError as error:
        raise BilletError(f"cannot write {path}: {error.strerror}") from None


def _copy_access(old: Path, new: Path) -> None:
    """The API may run as another user, who reads the file as its owner or by its group."""
    before, now = old.stat(), new.stat()
    if (before.st_uid, before.st_gid) != (now.st_uid, now.st_gid):
        os.chown(new, before.st_uid, before.st_gid)
    shutil.copymode(old, new)


class TokenFile:
    """While the file cannot be read, no token is valid: the edit may have been a revocation."""

    def __init__(self, path: Path) -> None:
        """Raises `BilletError` if it cannot be read now."""
        self._path = path
        self._version = self._version_on_disk()
        self._grants: dict[str, Grant] | None = self._read()
        self._retry_at = 0.0

    def current(self) -> dict[str, Grant] | None:
        """The grants by their hashes, or None if the file cannot be read."""
        version = self._version_on_disk()
        has_changed, self._version = version != self._version, version
        # A read can also fail for a cause that passes, such as too many open files.
        if has_changed or (self._grants is None and time.monotonic() >= self._retry_at):
            try:
                self._grants = self._read()
                _log.info("read %d tokens", len(self._grants))
            except BilletError as error:
                self._grants, self._retry_at = None, time.monotonic() + _RETRY_S
                _log.error("%s; every request is refused until that is mended", error)
        return self._grants

    def _read(self) -> dict[str, Grant]:
        return {grant.sha256: grant for grant in read_grants(self._path)}

    def _version_on_disk(self) -> tuple[int, ...]:
        try:
            status = self._path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
