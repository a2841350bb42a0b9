"""What a new viewer needs to see a terminal as it is: its scrollback, its full-screen program and its modes.

Emulating a terminal in Python would cap output at about a megabyte a second. So the bytes are kept as they came, those
of the alternate screen apart: however much an editor draws, it pushes nothing out of the scrollback.
"""

import re

_SCROLLBACK_BYTES = 2**20
_ALTERNATE_BYTES = 2**18
_ALTERNATE_MODES = {47, 1047, 1049}
_KEYPAD = 66
# Cursor keys, wrapping, the cursor, the mouse, focus reports and bracketed paste.
_LASTING_MODES = {1, 7, 12, 25, _KEYPAD, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004}
_SWITCH = re.compile(rb"\x1b(?:\[\?([\d;]{1,64})([hl])|([c=>]))")
_UNFINISHED = re.compile(rb"\x1b(?:\[(?:\?[\d;]{0,64})?)?")
_UNREPEATABLE = re.compile(
    rb"""\x1b(?:
        \[[?>=]?[\d;]*(?:[cnx]|\$[pw])      # attributes, status, cursor position, modes
      | \[>[\d;]*q | \[\?[\d;]*[umS] | Z    # version, keyboard, graphics
      | \[(?:1[13-9]|2[01])(?:;[\d;]*)?t    # window reports
      | \[\?(?:1004|2031|2048)h             # modes that report at once
      | P[$+]q[^\x1b]*\x1b\\                # settings and capabilities
      | \](?:52;[^\x07\x1b]*|[\d;]+\?[\d;?]*)(?:\x07|\x1b\\)  # the clipboard, and colours
    )""",
    re.VERBOSE,
)


class _Screen:
    def __init__(self, limit_bytes: int) -> None:
        self.data = bytearray()
        self.cut = False
        self._limit_bytes = limit_bytes

    def append(self, data: bytes) -> None:
        self.data += data
        if len(self.data) > self._limit_bytes:
            del self.data[: -self._limit_bytes]
            self.cut = True

    def replay(self) -> bytes:
        """Return the kept output from the start of a line or a sequence, less what a terminal would answer."""
        boundary = re.search(rb"(?<=\n)|\x1b", self.data[:4096]) if self.cut else None
        return _UNREPEATABLE.sub(b"", self.data[boundary.start() if boundary else 0 :])


class History:
    def __init__(self) -> None:
        self._main = _Screen(_SCROLLBACK_BYTES)
        self._alternate: _Screen | None = None
        self._modes: dict[int, bytes] = {}
        self._unfinished = b""

    @property
    def needs_redraw(self) -> bool:
        """Whether only the program can say what is on the screen."""
        return self._alternate is not None and self._alternate.cut

    def append(self, data: bytes) -> None:
        data, self._unfinished, start = self._unfinished + data, b"", 0
        if (last := data.rfind(b"\x1b")) >= 0:
            if _UNFINISHED.fullmatch(data, last):
                data, self._unfinished = data[:last], data[last:]
            for switch in _SWITCH.finditer(data):
                alternate = self._note(*switch.groups())
                if alternate != (self._alternate is not None):
                    (self._alternate or self._main).append(data[start : switch.start()])
                    self._alternate = _Screen(_ALTERNATE_BYTES) if alternate else None
                    start = switch.start() if switch[3] else switch.end()
        (self._alternate or self._main).append(data[start:])

    def replay(self) -> bytes:
        """Return the bytes that draw the terminal as it is now.

        The modes come before the last screen, which may end within a character or sequence.
        """
        modes = b"".join(b"\x1b[?%d%s" % mode for mode in self._modes.items())
        main = self._main.replay()
        if self._alternate:
            return b"".join((main, b"\x1b[?1049h", modes, self._alternate.replay(), self._unfinished))
        line = main.rfind(b"\n") + 1
        return b"".join((main[:line], modes, main[line:], self._unfinished))

    def _note(self, numbers: bytes | None, setting: bytes, single: bytes | None) -> bool:
        """Take in a change of modes, and say whether the alternate screen shows after it."""
        if single == b"c":
            self._modes.clear()
            return False
        if single:
            numbers, setting = b"%d" % _KEYPAD, b"h" if single == b"=" else b"l"
        modes = [int(number) for number in (numbers or b"").split(b";") if number]
        for mode in modes:
            if mode in _LASTING_MODES:
                self._modes.pop(mode, None)  # of two mouse modes, the later wins
                self._modes[mode] = setting
        return setting == b"h" if _ALTERNATE_MODES.intersection(modes) else self._alternate is not None
