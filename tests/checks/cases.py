"""What the tests of all checks have in common."""

from pytest_apifuzz.formats import native
from pytest_apifuzz.replay.player import play
from pytest_apifuzz.wire.redaction import Redactor
from tests.harness import fuzz
from tests.runners import runner_on

CREDENTIALS = ("header", "other_header")


def checked(service, **options):
    return fuzz(service.document, service, **{"phases": "reach,checks", "settle": 0, **options})


def is_clean(service, **options):
    result = checked(service, **options)
    assert not result.findings, [said(finding) for finding in result.findings]
    assert not result.run.blockers
    return result


def verdict(finding, service, folder, **options):
    path = folder / "finding.replay.yaml"
    path.write_text(native.dump(finding.scenario, Redactor()))
    with runner_on(service, out=folder, settle=0, **options) as runner:
        result = play(path, lambda recorded: runner, settings=runner.settings)
    return result.verdict if result.verdict != "inconclusive" else result.reason


def found_and_mended(broken, mended, folder, **options):
    """The one finding, after making sure that its file is red on a new server, and green on a mended one."""
    result = checked(broken(), **options)
    assert len(result.findings) == 1, [finding.claim.summary for finding in result.findings]
    (finding,), credentials = result.findings, {key: options[key] for key in CREDENTIALS if key in options}
    assert finding.reproduced
    verdicts = [verdict(finding, service(), folder, **credentials) for service in (broken, mended)]
    assert verdicts == ["reproduces", "fixed"], (said(finding), verdicts)
    return finding


def said(finding):
    return f"{finding.claim.oracle} in {finding.claim.operation}: {finding.claim.summary}"


def query(name, schema, description=""):
    return {"name": name, "in": "query", "schema": schema, "description": description}
