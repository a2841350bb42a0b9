"""What Daytona's SDK asks for, in Roost's terms. What Roost cannot do is refused, not dropped."""

import hashlib
from typing import Annotated, Any

from pydantic import Field

from accounts.callers import Caller
from billing import limits
from gateways.conventions import Body, Json
from gateways.daytona.wire import Unsupported
from networking.schemas import NetworkIn
from workspaces.schemas import Env, Labels, Name

Minutes = Annotated[int, Field(ge=0, le=366 * 24 * 60)]
MinutesOrNever = Annotated[int, Field(ge=-(2**31), le=366 * 24 * 60)]

NEVER = -1
DEFAULT_AUTO_STOP_MINUTES = 15
_UNSUPPORTED = ("gpu", "kvm", "secrets", "linkedSandbox", "outboundProxyUrl", "cpuPerNode")


class Settings(Body, extra="allow"):
    def require_supported(self) -> None:
        for name in _UNSUPPORTED:
            if (self.model_extra or {}).get(name):
                raise Unsupported(f"the setting {name}")


class Size(Settings):
    """A sandbox's size. Memory and disk are in GiB."""

    cpu: int | None = None
    memory: int | None = None
    disk: int | None = None

    def sizes(self) -> dict[str, int]:
        sizes = {"cpu": self.cpu, "memory_mib": self.memory and self.memory * 1024, "disk_gib": self.disk}
        return {name: size for name, size in sizes.items() if size is not None}


class Network(Settings):
    network_block_all: bool | None = None
    network_allow_list: str | None = None
    domain_allow_list: str | None = None

    def policy(self, caller: Caller, current: Json) -> NetworkIn:
        """Translate these settings into Roost's.

        A list that is left out stays, unless the request only lifts the block.
        """
        if self.network_block_all:
            return NetworkIn(mode="none", allow=[])
        given = (self.network_allow_list, self.domain_allow_list)
        kept = ("", "") if given == (None, None) else allow_lists(current)
        text = ",".join(old if new is None else new for new, old in zip(given, kept, strict=True))
        allow = [entry.strip() for entry in text.split(",") if entry.strip()]
        mode: Any = "allowlist" if allow else limits.of(caller.team.id).network_mode
        return NetworkIn(mode=mode, allow=allow)


def allow_lists(network: Json) -> tuple[str, str]:
    """Split the allow rules into Daytona's two lists: the CIDRs and the domains."""
    allow = network.get("allow", [])
    return ",".join(rule for rule in allow if "/" in rule), ",".join(rule for rule in allow if "/" not in rule)


class BuildInfo(Body):
    dockerfile_content: str
    context_hashes: list[str] | None = None

    @property
    def dockerfile(self) -> str:
        if self.context_hashes:
            raise Unsupported("local files in an image")
        return self.dockerfile_content

    @property
    def image_name(self) -> str:
        """A name derived from the Dockerfile, so that the same one is built only once."""
        return f"daytona-{hashlib.sha256(self.dockerfile.encode()).hexdigest()[:24]}"


class Mount(Body):
    volume_id: str
    mount_path: str
    subpath: str | None = None


class SandboxIn(Size, Network):
    name: Name | None = None
    snapshot: str | None = None
    build_info: BuildInfo | None = None
    env: Env = {}
    labels: Labels = {}
    public: bool | None = None
    volumes: list[Mount] | None = None
    auto_stop_interval: Minutes | None = None
    auto_pause_interval: Minutes | None = None
    auto_archive_interval: Minutes | None = None
    auto_delete_interval: MinutesOrNever | None = None
    ttl_minutes: Minutes | None = None

    def for_workspace(self, caller: Caller) -> Json:
        self.require_supported()
        if any(mount.subpath for mount in self.volumes or []):
            raise Unsupported("a volume's subpath")
        stop = DEFAULT_AUTO_STOP_MINUTES if self.auto_stop_interval is None else self.auto_stop_interval
        return self.sizes() | {
            "name": self.name,
            "env": self.env,
            "labels": self.labels,
            "network": self.policy(caller, {}) if self.model_fields_set & Network.model_fields.keys() else None,
            "volumes": [{"volume": mount.volume_id, "path": mount.mount_path} for mount in self.volumes or []],
            "idle_timeout_s": (self.auto_pause_interval or stop) * 60,
            "on_idle": "suspend" if self.auto_pause_interval else "stop",
            "delete_after_stop_s": seconds_or_never(self.auto_delete_interval),
            "archive_after_s": self.auto_archive_interval and self.auto_archive_interval * 60,
            **lifetime(self.ttl_minutes or 0),
        }


def seconds_or_never(minutes: int | None) -> int | None:
    return None if minutes is None or minutes < 0 else minutes * 60


def lifetime(ttl_minutes: int) -> Json:
    return {"lifetime_s": ttl_minutes * 60, "on_expiry": "delete"} if ttl_minutes else {"lifetime_s": None}
