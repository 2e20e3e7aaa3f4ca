import subprocess
from dataclasses import replace

import pytest
import yaml

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.formats import native
from pytest_apifuzz.formats.curl import curl
from pytest_apifuzz.replay import files
from pytest_apifuzz.scenario.model import Expr, FormBody, JsonBody, Save, Scenario, Step, Unique
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.wire.messages import Request, Response
from pytest_apifuzz.wire.redaction import Redactor
from tests.replay.blog import SAMPLES, write

SAMPLE = (SAMPLES / "format-1.replay.yaml").read_text()


def test_the_sample_of_format_1_is_read_and_written_unchanged():
    scenario = native.parse(SAMPLE.encode(), "sample")
    assert scenario.variables == {"slug": Unique()}
    assert scenario.steps[1].body == JsonBody({"parent": Expr("post_id")})
    assert native.dump(scenario, Redactor()) == SAMPLE


def test_a_file_saved_on_windows_reads_the_same():
    saved = b"\xef\xbb\xbf" + SAMPLE.replace("\n", "\r\n").encode()
    assert native.parse(saved, "x") == native.parse(SAMPLE.encode(), "x")


def test_typed_scalars_stay_what_json_would_make_of_them():
    text = b"apifuzz: 1\nsteps:\n- request: post /a\n  headers: {X-N: 5}\n  json: {day: 2024-01-31, answer: no}"
    (step,) = native.parse(text, "x").steps
    assert step == Step("POST", "/a", (("X-N", "5"),), JsonBody({"day": "2024-01-31", "answer": "no"}))


def test_credentials_are_masked_in_the_recording_and_generated_values_are_not():
    redactor = Redactor()
    redactor.learn("Bearer s3cret-t0ken")
    recorded = Response(200, (("Set-Cookie", "sid=abc123"), ("X-Request-Id", "77e0")), b"you sent s3cret-t0ken")
    step = Step("POST", "/users", body=JsonBody({"password": "made-up-1"}), recorded=recorded)
    (written,) = yaml.safe_load(native.dump(Scenario((step,)), redactor))["steps"]
    assert written["json"] == {"password": "made-up-1"}
    assert written["recorded"]["headers"] == {"Set-Cookie": "sid=[redacted]", "X-Request-Id": "77e0"}
    assert written["recorded"]["text"] == "you sent [redacted]"


def test_a_huge_recorded_body_is_cut_between_characters():
    step = Step("GET", "/", recorded=Response(200, body=("a" + "é" * 100_000).encode()))
    recorded = yaml.safe_load(native.dump(Scenario((step,)), Redactor()))["steps"][0]["recorded"]
    assert recorded["truncated"]
    assert recorded["text"] == "a" + "é" * 1023


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("apifuzz: 1", "apifuzz: 3", "line 1: this version of pytest-apifuzz reads formats 1 and 2, not 3"),
        ("apifuzz: 1", "```yaml\napifuzz: 1", "line 1: .*Markdown fence"),
        ("apifuzz: 1", "apifuzz:\xa01", ".*line 1 has a no-break space"),
        ("  save:", "\xa0\xa0save:", ".*line 15 has a no-break space"),
        ("  save:", "  safe:", "line 15: unknown key 'safe'; did you mean 'save'"),
        ("$.id", "$[", r"line 16: .*'\$\[' is not a JSONPath"),
        ("POST /posts", "POST", 'line 12: request: write "METHOD /path"'),
        ("'{{ slug }}'", "{{ slug }}", 'line 14: put quotes around a value that starts with "{{"'),
        ("'{{ slug }}'", "'{{ slug'", 'line 13: json: "{{" needs a name and a closing'),
        ("'{{ slug }}'", "'{{ sha2(slug) }}'", "line 13: .*unknown function 'sha2'; did you mean"),
        ("status: 201", "status: created", "line 18: status: "),
        ("    slug: '", "\tslug: '", "line 14: .*indent with spaces"),
        ("  save:", "  text: x\n  save:", "line 12: .*give one body, not json and text"),
        ("  save:", "  json: {}\n  save:", "line 15: 'json' is given twice"),
        ("8f1c", "!!python/object/apply:os.getcwd []", "line 21: could not determine a constructor"),
        ("8f1c", "*other", "line 21: YAML aliases are not supported"),
        ("8f1c", "[" * 300, "line 21: nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    with pytest.raises(UsageError, match=f"^bug.replay.yaml, {message}"):
        native.parse(SAMPLE.replace(old, new, 1).encode(), "bug.replay.yaml")


def test_a_folder_gives_its_stored_bugs_only(tmp_path):
    names = ["a b.REPLAY.YAML", "main_driver_500_1.replay.txt", "main_driver_500_2.txt"]
    for name in (*names, "bug_buckets.txt", "Bugs.json", "main_driver_500_1.json", "trace_data.ndjson"):
        write(name, "")
    assert [path.name for path in files.find(tmp_path)] == names


@pytest.mark.parametrize("body", [b"", b"@/etc/hostname", b"it's $(echo x) `y` !z", b"-\0\xff%s\\n\r\n\n"])
def test_curl_sends_the_same_bytes(blog, body):
    request = Request("PUT", blog.url, "/a/../b[1]#c?q='$x", (("X-Odd", "é $HOME"), ("X-Empty", "")), body)
    command = curl(replace(request, headers=(*request.headers, ("Authorization", "masked"))), ["Authorization"])
    environment = {"AUTHORIZATION": "Bearer t", "PATH": "/usr/bin:/bin"}
    subprocess.run(command, shell=True, check=True, capture_output=True, env=environment)
    (seen,) = blog.seen
    assert (blog.lines, seen.data) == ([f"PUT {request.target}"], body)
    assert [seen.headers[name] for name in ("X-Odd", "X-Empty", "Authorization")] == ["é $HOME", "", "Bearer t"]


@pytest.mark.parametrize("name", ["a.har", "a.ndjson"])
@pytest.mark.parametrize(
    ("text", "cause"), [("```json\n{}\n```\n", "Markdown fence"), ('\n{"log":\xa0{}}\n', "line 2 has a no-break space")]
)
def test_what_pasting_leaves_in_a_capture_is_named(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=cause):
        list(files.recorded(tmp_path / name, load_settings()))


def test_a_no_break_space_after_the_method_is_a_space():
    pasted = SAMPLE.replace("POST /posts", "POST\xa0/posts", 1)
    assert native.parse(pasted.encode(), "x") == native.parse(SAMPLE.encode(), "x")


def test_a_file_is_read_as_its_typist_meant():
    text = b"""
    apifuzz: "1"
    vars: {name: {unique: }}
    steps:
    - request: POST /a HTTP/1.1
      headers: {X-Version: 1.10}
      form: {price: 10.50, json: 0x1F, gift: True}
      save: {at: "header:Location"}
      recorded: {status: 201, headers: {X-Request-Id: 77e0}, json: {text: 1.50}}
    - request: GET /a
      save:
    """
    scenario = native.parse(text, "x")
    form = FormBody((("price", "10.50"), ("json", "0x1F"), ("gift", "True")))
    recorded = Response(201, (("X-Request-Id", "77e0"),), b'{"text": 1.5}')
    first = Step("POST", "/a", (("X-Version", "1.10"),), form, save={"at": Save(header="Location")}, recorded=recorded)
    assert scenario == Scenario((first, Step("GET", "/a")), {"name": Unique()})


def test_a_steps_time_out_is_stored():
    scenario = Scenario((Step("GET", "/a", timeout=2.5), Step("GET", "/b")))
    text = native.dump(scenario, Redactor())
    assert (text.count("timeout"), native.parse(text.encode(), "x")) == (1, scenario)
    with pytest.raises(UsageError, match=r"line 4: timeout: .*greater than 0"):
        native.parse(text.replace("2.5", "0").encode(), "x")


@pytest.mark.parametrize("body", [b'{"a": 1.10}', b"[1e400]", b'{"a": 1, "a": 2}', b"[0.12345678901234567890123]"])
def test_a_recorded_answer_keeps_its_numbers_and_repeated_keys(body):
    step = Step("GET", "/", recorded=Response(200, (("Content-Type", "application/json"),), body))
    assert native.parse(native.dump(Scenario((step,)), Redactor()).encode(), "x").steps == (step,)


@pytest.mark.parametrize(
    ("written", "typed", "generated"), [("Get", "GET", "GET"), ("Purge", "Purge", "Purge"), ("purge", "PURGE", "purge")]
)
def test_a_documents_own_method_keeps_its_case(written, typed, generated):
    text = f"apifuzz: 1\nsteps:\n- request: {written} /a\n"
    finding = text + "finding: {oracle: server-error, group: abc}"
    assert [native.parse(each.encode(), "x").steps[0].method for each in (text, finding)] == [typed, generated]
