from pytest_apifuzz.knowledge.crash_hints import CrashHints
from pytest_apifuzz.model.case import Change


def change(name, ending):
    return Change(("query", name), 0, "", "in any words", False, ending)


def test_what_crashed_elsewhere_comes_first_and_nothing_is_lost():
    crash_hints = CrashHints()
    changes = [change(name, ending) for ending in ("is empty", "is huge") for name in ("limit", "offset")]
    assert list(crash_hints.first(changes)) == changes
    crash_hints.note(change("offset", "is huge"))
    assert list(crash_hints.first(changes)) == [changes[at] for at in (3, 2, 0, 1)]
