"""The messages between `sa` and its tracer: a word, and a value that `marshal` can write."""

import marshal
import os
import select

# Requests. The tracer ignores those that come for a pause which it has broken off.
LOOK = "look"  # answered by ASLEEP
HOLD = "hold"  # (mode, tids to spare, the tid to watch for progress); answered by HELD
HOLD_WOKEN = "hold woken"  # answered by HELD
BEAT = "beat"  # a sign of progress
RELEASE = "release"  # answered by RELEASED
INTERRUPT = "interrupt"  # (tids, the tid to watch for progress); answered by CAUGHT
GUARD = "guard"  # the pid of `sa`; from then on the process only guards, and takes only FUSE
FUSE = "fuse"  # seconds; answered by FUSE, with whether `sa` has had to be continued
QUIT = "quit"
# Answers
ASLEEP = "asleep"  # {tid: (sp, pc)}
HELD = "held"  # ({tid: registers}, those left asleep as above, spared tids that have run)
RELEASED = "released"  # (the cause if a thread ran after all, seconds held)
BROKEN = "broken"  # the same; it may come at any time in a pause, and ends it
CAUGHT = "caught"  # {tid: (registers, stack)} of those that were running
REFUSED = "refused"  # a tid
GONE = "gone"
# Causes
STALLED, WOKE = "stalled", "woke"
# Modes
STRICT = "strict"  # a sleeper that wakes breaks the pause off
PATIENT = "patient"  # it is stopped at once, and the pause goes on
SPARING = "sparing"  # the sleepers that are named stay asleep, and are free to wake

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Channel:
    """Two pipes. `EOFError` says that the other side has gone."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._poll = select.poll()
        self._poll.register(incoming, select.POLLIN)

    def send(self, word: str, value: "Any" = None) -> None:
        body = marshal.dumps((word, value))
        data = memoryview(len(body).to_bytes(4, "little") + body)
        try:
            while data:
                data = data[os.write(self._outgoing, data) :]
        except BrokenPipeError:
            raise EOFError from None

    def receive(self, seconds: float | None) -> "tuple[str, Any] | None":
        """None if nothing comes in that time."""
        if not self._poll.poll(None if seconds is None else 1000 * seconds):
            return None
        word, value = marshal.loads(self._read(int.from_bytes(self._read(4), "little")))
        return word, value

    def close(self) -> None:
        os.close(self._incoming)
        os.close(self._outgoing)

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := os.read(self._incoming, size - len(data))):
                raise EOFError
            data += piece
        return bytes(data)
