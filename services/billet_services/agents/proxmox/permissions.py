"""What a token's privileges hide from it. Pure."""

from collections.abc import Mapping

from billet.errors import quoted

Permissions = Mapping[str, Mapping[str, int | bool]]
"""For each path and privilege, whether the paths below inherit the privilege."""

GRANT = "give the role PVEAuditor on / to both the token and its user"


def has_on_all(permissions: Permissions, path: str, privilege: str) -> bool:
    """Whether everything below a path such as `/vms` inherits the privilege."""
    # A path with no privilege at all is left out. So where the rights on / are seen to reach
    # /access and not this path, a NoAccess entry stands in their way.
    inherited = {} if "/access" in permissions else permissions.get("/", {})
    return bool(permissions.get(path, inherited).get(privilege))


def hidden_guests(permissions: Permissions) -> str | None:
    """Why the list may leave guests out. Proxmox drops those without VM.Audit, silently."""
    if not has_on_all(permissions, "/vms", "VM.Audit"):
        return f"the token lacks VM.Audit on all of /vms, so Proxmox hides guests from it; {GRANT}"
    for path, privileges in sorted(permissions.items()):
        if path.startswith("/vms/") and "VM.Audit" not in privileges:
            return (
                f"the token lacks VM.Audit on {quoted(path)}, so Proxmox hides that guest from "
                "it; add the role PVEAuditor on that path"
            )
    return None
