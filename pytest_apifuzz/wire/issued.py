"""The secrets that a server has issued, kept so that memory and the cost of a search do not grow with a run."""

from __future__ import annotations

import re
import threading
from collections import OrderedDict, deque

_EARLIEST, _LATEST, _ALWAYS_SEARCHED, _OWN = 1000, 3000, 8, 4000
_WORD = re.compile(r"%[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4}|\\[nrt]|([A-Za-z0-9]+)")
"""Letters and digits are the same in every escaped spelling."""
_END = 8


def is_distinctive(value: str) -> bool:
    """Whether it is too odd to turn up by chance, so that it can be masked wherever it stands."""
    return len(value) >= 12 or (len(value) >= 6 and bool(re.search("[0-9]|.[A-Z].*[a-z]", value)))


class IssuedSecrets:
    """The earliest stay, because prerequisites are made early and used to the end. So do those last issued or seen."""

    def __init__(self) -> None:
        self._earliest: set[str] = set()
        self._latest: OrderedDict[str, tuple[str, ...]] = OrderedDict()
        """Each with its keys in the index."""
        self._index: dict[str, list[str]] = {}
        """By the start and the end of one of a secret's words."""
        self._newest: deque[str] = deque(maxlen=_ALWAYS_SEARCHED)
        self._own: OrderedDict[int, None] = OrderedDict()
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._earliest)

    def __contains__(self, value: str) -> bool:
        return value in self._earliest or value in self._latest

    def add(self, secret: str) -> None:
        """Unless it is one of our own values."""
        with self._lock:
            if secret in self or hash(secret) in self._own:
                return
            keys = self._file(secret) if is_distinctive(secret) else ()
            if len(self._earliest) < _EARLIEST:
                self._earliest.add(secret)
            else:
                self._latest[secret] = keys
            if len(self._latest) > _LATEST:
                self._drop(*self._latest.popitem(last=False))

    def note_sent(self, value: str) -> None:
        """A value that we send before the server has shown it is our own, and no secret when it comes back."""
        with self._lock:
            if value in self._latest:
                self._latest.move_to_end(value)
            elif value not in self._earliest:
                self._own[hash(value)] = None
                self._own.move_to_end(hash(value))
                if len(self._own) > _OWN:
                    self._own.popitem(last=False)

    def candidates(self, text: str) -> set[str]:
        """The distinctive ones that the text may hold in some spelling."""
        if not self._newest:
            return set()
        words = set(_WORD.findall(text))
        with self._lock:
            keys = self._index.keys() & {end for word in words for end in (word[:_END], word[-_END:])}
            return {*self._newest, *(secret for key in keys for secret in self._index[key])}

    def _file(self, secret: str) -> tuple[str, ...]:
        def crowd(key: str) -> int:
            return len(self._index.get(key, ()))

        # Secrets often share a prefix, so the rarest word is taken.
        words = filter(None, _WORD.findall(secret))
        word = min(words, key=lambda word: (crowd(word[-_END:]), -len(word)), default="")
        keys = tuple({word[-_END:], *([] if crowd(word[:_END]) else [word[:_END]])})
        for key in keys:
            self._index.setdefault(key, []).append(secret)
        self._newest.append(secret)
        return keys

    def _drop(self, secret: str, keys: tuple[str, ...]) -> None:
        for key in keys:
            self._index[key].remove(secret)
            if not self._index[key]:
                del self._index[key]
