"""Who could do what to the first user's resources, and the rules that would settle what only the user can know."""

from __future__ import annotations

import json
from collections.abc import Iterator

from pytest_apifuzz.report.records import Results
from pytest_apifuzz.report.text import counted

COLUMNS = {"other": "Second user", "anonymous": "Stranger", "rule": "Rule"}
_MOST_RULES = 8


def access_table(results: Results) -> dict[str, dict[str, str]]:
    return {label: record.access for label, record in results.operations.items() if record.access}


def rules_to_paste(results: Results) -> list[str]:
    """For each kind of resource that both users can change, where no rule and no finding speaks of that."""
    reported = {finding.operation for finding in results.findings if finding.oracle == "cross-user"}
    shared = [
        label.partition(" ")[2]
        for label, access in access_table(results).items()
        if access.get("other") == "changes it" and "rule" not in access and label not in reported
    ]
    patterns = sorted({"* " + (path.rpartition("/{")[0] or path) + "*" for path in shared})
    return [f'{json.dumps(pattern, ensure_ascii=False)} = "owner"' for pattern in patterns]


def advice_on_access(results: Results) -> Iterator[str]:
    if rules := rules_to_paste(results):
        yield "The second user can change these resources of the first. If only their owner should, add this to"
        yield 'pyproject.toml, and apifuzz will report it. For one that is shared on purpose, write "signed-in".'
        yield from (f"  {line}" for line in ("[tool.apifuzz.access]", *rules[:_MOST_RULES]))
        if rules[_MOST_RULES:]:
            yield f"  # and {counted(len(rules) - _MOST_RULES, 'more rule')}, in report.json"
