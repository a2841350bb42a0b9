"""From a caller's command line to what is run, as whom and with which variables."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from guest import registry, users, workspace
from guest.sudo.options import USAGE, Options, Refusal
from guest.sudo.sudoers import Identity, Policy
from guest.users import User

_KEPT = (
    *("COLORS", "COLORTERM", "DISPLAY", "DPKG_COLORS", "HOSTNAME", "LANG", "LANGUAGE", "LC_*", "LINGUAS", "LS_COLORS"),
    *("PATH", "PS1", "PS2", "TERM", "TZ", "XAUTHORITY"),
)
_CHECKED = ("COLORTERM", "LANG", "LANGUAGE", "LC_*", "LINGUAS", "TERM")
"""Kept only if they cannot name a file."""
_NEVER_PRESERVED = ("LD_*", "BASH_ENV", "BASH_FUNC_*", "ENV", "IFS", "PERL5*", "PYTHONHOME", "PYTHONPATH", "SHELLOPTS")


@dataclass(frozen=True)
class Command:
    program: str
    argv: list[str]
    user: User
    env: dict[str, str]
    folder: str | None


def decide(uid: int, options: Options, env: dict[str, str]) -> Command | str:
    """Check a call against sudoers, and return a command to run or text to print. Call it in the caller's folder."""
    flags = options.flags
    if "h" in flags:
        return USAGE
    if "V" in flags:
        return "Sudo for gVisor workspaces, from Roost"
    wants_shell = "i" in flags or "s" in flags
    if not options.command and not wants_shell and not flags.keys() & {"l", "v"}:
        if flags.keys() & {"k", "K"}:
            return ""
        raise Refusal(f"no command was given\n{USAGE}")

    caller = _user(f"#{uid}")
    policy = Policy(_identity(caller))
    if not policy.entries:
        raise Refusal(f"{caller.name} is not in the sudoers file")
    if not options.command and not wants_shell:
        if all(map(policy.needs_password, policy.entries)):
            raise _password_refusal()
        listing = [f"User {caller.name} may run the following commands:", *map(str, policy.entries)]
        return "\n    ".join(listing) if "l" in flags else ""

    if ":" in flags.get("u", ""):  # `users.lookup` would read a group there
        raise Refusal(f"unknown user {flags['u']}")
    target = _user(flags.get("u") or (f"#{uid}" if "g" in flags else "root"))
    gid = _user(f"#{target.uid}:{flags['g'].lstrip('#')}").gid if "g" in flags else None
    argv = options.command
    if wants_shell:
        shell = (target.shell if "i" in flags else env.get("SHELL") or caller.shell) or "/bin/sh"
        # As in sudo, `$` is left for the shell to expand.
        argv = [shell, *(["-c", " ".join(re.sub(r"([^\w$-])", r"\\\1", word) for word in argv)] if argv else [])]
    found = shutil.which(argv[0], path=policy.secure_path or env.get("PATH", os.defpath))
    if found is None:
        raise Refusal(f"{argv[0]}: command not found")
    # What is checked is what is run, even if the caller moves a link meanwhile.
    full = [os.path.join(os.path.realpath(os.path.dirname(found)), os.path.basename(found)), *argv[1:]]
    grant = policy.grant(_identity(target), None if gid is None else _group_identity(gid), full)
    if grant is None:
        raise Refusal(f"{caller.name} is not allowed to execute '{' '.join(full)}' as {target.name}")
    if grant.needs_password:
        raise _password_refusal()
    if not grant.sets_environment and (options.variables or options.preserved or flags.keys() & {"E", "D"}):
        raise Refusal("sorry, you are not allowed to set or preserve the environment")
    if "l" in flags:
        return " ".join(full)

    variables = _environment(options, env, policy, target) | {
        "SUDO_COMMAND": " ".join(full)[:4096],
        "SUDO_USER": caller.name,
        "SUDO_UID": str(caller.uid),
        "SUDO_GID": str(caller.gid),
    }
    if "i" in flags:
        argv = [f"-{os.path.basename(argv[0])}", *argv[1:]]
    groups = caller.groups if "P" in flags else target.groups
    target = replace(target, gid=target.gid if gid is None else gid, groups=groups)
    home = target.home if "i" in flags and os.path.isdir(target.home) else None
    return Command(full[0], argv, target, variables | options.variables, flags.get("D", home))


def _environment(options: Options, env: dict[str, str], policy: Policy, target: User) -> dict[str, str]:
    def is_kept(name: str) -> bool:
        if name in options.preserved or _is_among(name, *policy.env_keep):
            return True
        if "E" in options.flags:
            return not _is_among(name, *_NEVER_PRESERVED)
        return _is_among(name, *_KEPT) and not (_is_among(name, *_CHECKED) and re.search("[/%]", env[name]))

    # The proxy is this runtime's only way out, so `sudo apt-get` needs to know of it. The caller has no say in these.
    variables = {name: value for name, value in workspace.current.env.items() if name.lower().endswith("_proxy")}
    variables |= {"HOME": target.home, "SHELL": target.shell or "/bin/sh", "MAIL": f"/var/mail/{target.name}"}
    variables |= {name: env[name] for name in filter(is_kept, env)}
    variables |= {"USER": target.name, "LOGNAME": target.name}
    if options.flags.keys() & {"H", "i"}:
        variables["HOME"] = target.home
    if policy.secure_path:
        variables["PATH"] = policy.secure_path
    return variables


def _is_among(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _user(name: str) -> User:
    try:
        return users.lookup(name.removeprefix("#"))
    except registry.Refusal as refusal:
        raise Refusal(str(refusal)) from None


def _identity(user: User) -> Identity:
    groups = (f"%{name}" for gid in user.groups for name in _group_identity(gid))
    return frozenset([user.name, f"#{user.uid}", *groups])


def _group_identity(gid: int) -> Identity:
    return frozenset([f"#{gid}", *users.group_names(gid)])


def _password_refusal() -> Refusal:
    return Refusal("a password is required, and under gVisor none can be checked. Use NOPASSWD in sudoers.")
