"""sudo's command line."""

import getopt
import re
from dataclasses import dataclass, field

USAGE = """\
usage: sudo [-bEHknPS] [--preserve-env=list] [-D directory] [-g group] [-u user] [VAR=value] [-i | -s] [command]
       sudo -l [command] | -v | -k | -K | -h | -V"""

_LONG = {
    **{"background": "b", "chdir=": "D", "group=": "g", "help": "h", "list": "l", "login": "i", "shell": "s"},
    **{"preserve-env=": "E", "preserve-groups": "P", "remove-timestamp": "K", "reset-timestamp": "k", "user=": "u"},
    **{"validate": "v", "version": "V", "askpass": "A", "non-interactive": "n", "prompt=": "p", "set-home": "H"},
    **{"stdin": "S"},
}
_LETTERS = {f"--{name.rstrip('=')}": letter for name, letter in _LONG.items()}


class Refusal(Exception):
    """A call that sudo will not carry out. The message is printed after `sudo: `."""


@dataclass
class Options:
    flags: dict[str, str] = field(default_factory=dict)
    """By their letter. Those that concern the password prompt are accepted, and change nothing."""
    variables: dict[str, str] = field(default_factory=dict)
    preserved: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)


def parse(arguments: list[str]) -> Options:
    options = Options()
    while True:
        # getopt has no optional values. It returns a tail of its input, so the command is taken from the original.
        spelled = ["-E" if argument == "--preserve-env" else argument for argument in arguments]
        try:
            found, rest = getopt.getopt(spelled, "AbD:Eg:HhiKklnPp:Ssu:Vv", list(_LONG))
        except getopt.GetoptError as error:
            raise Refusal(f"{error}\n{USAGE}") from None
        for name, value in found:
            if name == "--preserve-env":
                options.preserved += value.split(",")
            else:
                options.flags[_LETTERS.get(name, name[1])] = value
        arguments = arguments[len(arguments) - len(rest) :]
        if not (arguments and re.match(r"[^/=]+=", arguments[0])):
            options.command = arguments
            return options
        name, _, value = arguments.pop(0).partition("=")
        options.variables[name] = value
