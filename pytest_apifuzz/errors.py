"""The errors that users see. Each message says what happened and what to do, without a traceback."""

import re


def pasting_hint(text: str, first_line: int = 1) -> str:
    """To append to the error for a file that cannot be read: what copying from a web page or a chat leaves behind."""
    if re.match(r"\ufeff?\s*(```|~~~)", text):
        return "; remove the Markdown fence around the file's text"
    if "\xa0" in text:
        line = text.count("\n", 0, text.index("\xa0")) + first_line
        return f"; line {line} has a no-break space, which does not count as a space"
    return ""


class ApifuzzError(Exception):
    pass


class UsageError(ApifuzzError):
    """A bad setting or an unreadable file: nothing can run."""


class BadSettings(UsageError):
    def __init__(self, problems: list[tuple[list[str], str]]) -> None:
        """Each problem is the keys that lead to a value, and what is wrong with it."""
        super().__init__("bad setting: " + "\n".join(": ".join([*keys, cause]) for keys, cause in problems))
        self.causes = [cause for _, cause in problems]


class DocumentDefect(ApifuzzError):
    """A fault in one part of the document. It costs only the operations that need that part."""


class Unsendable(ApifuzzError):
    """A value has no faithful form on the wire, such as a line break in a header."""


class Forbidden(ApifuzzError):
    """A guard kept a request from being sent."""


class RunStopped(ApifuzzError):
    """Going on would only report wreckage: the server is gone, or the run has lost its access."""
