"""Each kind of part can be added from a conftest.py."""

import json

import pytest

import pytest_apifuzz


def extended(project, source, *options):
    imports = "from dataclasses import replace\nfrom pytest_apifuzz import ABSENT, Change, Fault, Offer, Selector\n"
    project.write("tests/conftest.py", imports + source)
    return project.fuzz(*options)


def texts_sent(project):
    bodies = [body for method, _, body in project.service.seen if method == "POST" and body.startswith(b'{"text"')]
    return [json.loads(body)["text"] for body in bodies if body.endswith(b"}")]


ORACLE = """
class NeverEmpty:
    name = "never-empty"
    def __call__(self, seen):
        if seen.exchange.response.json == {}:
            yield Fault(self.name, "the answer is empty")

def pytest_apifuzz_extend(extensions): extensions.oracles.append(NeverEmpty())
"""


def test_an_oracle(project):
    extended(project, ORACLE, "-k", "ping").stdout.fnmatch_lines(["never-empty in GET /health: the answer is empty*"])
    assert project.report()["findings"][0]["reproduced"]
    extended(project, ORACLE, "-k", "ping", "--apifuzz-disable=never-empty").assert_outcomes(passed=1)


def test_a_strategy_chosen_by_its_name(project):
    source = """
class Rude:
    name, phase = "rude", "sweep"
    def __call__(self, probe):
        played = probe.send(probe.base.set(("body", "text"), "darn"))
        if played.succeeded:
            probe.report(played, Fault("rude", "a rude word is stored"), lambda again: again.succeeded)

def pytest_apifuzz_extend(extensions): extensions.strategies.append(Rude())
"""
    result = extended(project, source, "-k", "createNote", "--apifuzz-strategy=Rude")
    result.stdout.fnmatch_lines(["rude in POST /notes: a rude word is stored*"])
    assert len(project.service.seen) < 20
    assert extended(project, source, "-k", "createNote", "--apifuzz-disable=rude").ret == pytest.ExitCode.OK


def test_a_value_provider_and_a_mutation_operator(project):
    source = """
class Shout:
    name = "shout"
    def __call__(self, field, current):
        if field.name == "text" and current is not ABSENT:
            yield Change(field.pointer, "HELLO", self.name, f"{field.label} is shouted", breaks_schema=False)

def pytest_apifuzz_extend(extensions):
    extensions.value_providers.insert(0, lambda name, schema: ["hello"] if name == "text" else [])
    extensions.mutation_operators[:] = [Shout()]
"""
    extended(project, source, "-k", "createNote")
    assert texts_sent(project)[0] == "hello"
    assert "HELLO" in texts_sent(project)


def test_a_response_processor(project):
    source = """
def pytest_apifuzz_extend(extensions):
    extensions.response_processors[:] = [lambda played: [Offer("id", Selector("response", ("id",)))] * <OFFERS>]
"""
    project.service.ids = iter(range(70_000, 80_000))
    extended(project, source.replace("<OFFERS>", "0"), "-k", "readNote").assert_outcomes(skipped=1)
    # A file of the same size, written in the same second, would be taken from the bytecode cache.
    extended(project, source.replace("<OFFERS>", "(1)"), "-k", "readNote").assert_outcomes(passed=1)


def test_a_sorter_a_writer_and_an_adjuster(project):
    source = """
def backwards(pending, progress): return reversed(pending)
def tally(results, settings): return {"tally.txt": f"{results.reached} reached"}
backwards.name, tally.name = "backwards", "tally"

def pytest_apifuzz_extend(extensions):
    extensions.sorters.append(backwards)
    extensions.writers.append(tally)
    extensions.adjusters.append(lambda sent: replace(sent, headers=(*sent.headers, ("X-Size", str(len(sent.body))))))
"""
    extended(project, source, "--apifuzz-sorter=backwards", "--apifuzz-write=tally")
    assert project.service.seen[0][1] == "/vault"
    assert (project.path / ".apifuzz/tally.txt").read_text() == "4 reached"
    sizes = [int(environ["HTTP_X_SIZE"]) for environ in project.service.environs]
    assert sizes == [len(body) for _, _, body in project.service.seen]


def test_a_part_without_a_name_is_a_usage_error(project):
    result = extended(project, "def pytest_apifuzz_extend(extensions): extensions.writers.append(print)")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*print* needs a `name`*"])


def test_the_public_names():
    assert pytest_apifuzz.Extensions().oracles == []
    for name in "Probe", "Observation", "ReplayResult":
        assert getattr(pytest_apifuzz, name).__name__ == name
    assert not hasattr(pytest_apifuzz, "Run")


def test_a_replay_asks_the_oracle_again(project):
    extended(project, ORACLE, "-k", "ping")
    replay = "-m", "apifuzz_replay", "--apifuzz-replay=.apifuzz/bugs"
    project.fuzz(*replay).stdout.fnmatch_lines(["the bug is still there (never-empty*"])
    project.service.answer = lambda *request: (200, {"up": True})
    project.fuzz(*replay).assert_outcomes(passed=1)
    extended(project, "", *replay).stdout.fnmatch_lines(["inconclusive: GET /health got 200; to judge 'never-empty'*"])
    project.service.answer = lambda *request: (410, {})
    project.fuzz(*replay).assert_outcomes(passed=1)
