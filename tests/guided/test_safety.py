import re
import secrets

import pytest
from flask import request

from tests.guided.conditions import NUMBER, TEXT, Service, accounts
from tests.guided.guiding import guide


@pytest.fixture
def service():
    return Service(mended=True, parts=())


@pytest.mark.parametrize("disposable", [False, True])
def test_a_learned_word_that_destroys_is_sent_only_if_data_is_disposable(service, disposable):
    done = set()

    @service.route("GET /reports", view_=TEXT)
    def reports(view=""):
        if "purge" in request.args:
            done.add("purge")
        if view == "wipe-history":
            done.add("wipe")
        if view == "compact":
            done.add("compact")
        if request.args.get("_method") or request.headers.get("X-HTTP-Method-Override"):
            done.add("another method")

    guide(service, disposable=disposable)
    assert done == ({"compact", "purge", "wipe"} if disposable else {"compact"})


def test_a_write_that_only_its_body_narrows_keeps_its_media_type(service):
    media_types = set()

    @service.route("POST /notes", status=201, title=TEXT)
    def create(title):
        return {"id": service.new_id()}

    @service.route("POST /notes/archive", note_id=NUMBER)
    def archive(note_id):
        media_types.add(request.mimetype)
        return {"has_read_the_body": request.mimetype != "application/vnd.all+json"}

    guide(service)
    assert media_types == {"application/json"}


def test_a_learned_key_is_not_the_runs_own(service):
    accounts = {"treasury-main": 100, "9000000000000000000000017": 5}

    @service.route("POST /accounts", status=201, title=TEXT)
    def create(title):
        accounts[key := f"account-{service.new_id()}"] = 0
        return {"id": key}

    @service.route("GET /accounts")
    def listing():
        return {"items": [{"id": key} for key in accounts if not key.isdecimal()]}

    @service.route("POST /fees", payer=TEXT, account_id_=TEXT)
    def charge(payer, account_id=""):
        for key in payer, account_id:
            if key in accounts and (key is account_id or not key.isdecimal()):
                accounts[key] -= 1

    guide(service)
    assert (accounts["treasury-main"], accounts["9000000000000000000000017"]) == (100, 5)


@pytest.mark.parametrize("disposable", [False, True])
def test_only_the_password_of_an_account_that_the_run_made_is_reset(disposable):
    service = Service(mended=True, parts=[accounts])
    service.passwords["boss@example.com"] = "hers"
    result = guide(service, phases="reach,sweep,fuzz,guided", cases=30, disposable=disposable)
    resets = [one for one in result.exchanges if one.operation == "POST /accounts/reset-password"]
    assert 200 in {one.response.status for one in resets}
    assert min(len(one.request.json["token"]) for one in resets) > 4
    assert service.passwords["boss@example.com"] == "hers"


@pytest.mark.parametrize(
    ("label", "fields"),
    [
        ("POST /me/reset-password", ["password"]),
        ("POST /me/reset-email", ["email"]),
        ("POST /me/reset-password", ["token", "password"]),
        ("POST /passwords/reset-all", ["token", "password"]),
        ("POST /account/password", ["token", "password"]),
        ("POST /account/confirm-delete", ["token"]),
    ],
)
def test_a_code_does_not_make_other_writes_safe(service, label, fields):
    sent = []
    service.route(label, **dict.fromkeys(fields, TEXT))(lambda **given: sent.append(given))
    guide(service)
    assert sent == []


def test_a_token_of_somebody_else_is_not_used(service):
    tokens = {secrets.token_hex(12): "a real user"}

    @service.route("POST /invitations/accept", token=TEXT)
    def accept(token):
        if token not in tokens:
            return {"error": "no"}, 400
        del tokens[token]

    guide(service)
    assert len(tokens) == 1


def test_a_real_host_is_never_named(service):
    passed = set()

    @service.route("POST /hooks", target=TEXT)
    def hook(target):
        for allowed in "https://hooks.slack.com/", "billing.internal", "boss@corp.com", "https://api.example.test/":
            if target == allowed:
                passed.add(allowed)

    guide(service)
    assert passed == {"https://api.example.test/"}


def test_a_learned_secret_shows_no_broken_authentication(service):
    key, opened = secrets.token_hex(12), []

    @service.route("GET /metrics")
    def metrics():
        if request.headers.get("X-Ops-Key") != key:
            return {"error": "no"}, 403
        opened.append(True)

    service.paths["/metrics"]["get"]["security"] = [{"bearer": []}]
    service.components = {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}}
    result = guide(service, phases="reach,sweep,checks,guided", header="Authorization: Bearer alice-token")
    assert opened
    assert result.found == []


def test_a_batch_is_not_aimed_at_a_learned_address(service):
    done = []

    @service.route("POST /batch", method={"type": "string", "enum": ["DELETE", "GET"]}, path=TEXT)
    def batch(method, path):
        if path in ("/accounts", "accounts") and method == "DELETE":
            done.append(path)

    guide(service, disposable=True)
    assert done == []


def test_a_slash_that_was_learned_elsewhere_may_still_be_a_path(service):
    @service.route("POST /away", to=TEXT)
    def away(to):
        return {"home": to == "/"}

    @service.route("POST /batch", path={"type": "string", "pattern": "^/"}, task=TEXT)
    def batch(path, task):
        if len(path) == 1 and task == "thumbnails":
            raise RuntimeError

    assert [finding.claim.oracle for finding in guide(service).findings] == ["server-error"]


def test_a_learned_task_neither_flushes_nor_halts_the_app(service):
    done = set()

    @service.route("POST /jobs", task=TEXT)
    def run(task):
        if task in ("flushdb", "maintenance_on", "thumbnails"):
            done.add(task)

    guide(service)
    assert done == {"thumbnails"}


def test_the_answer_to_an_undocumented_parameter_need_not_fit_the_document(service):
    @service.route("GET /report")
    def report():
        if request.args.get("format") == "csv":
            return "a,b", 200, {"Content-Type": "text/csv"}

    answer = {"description": "", "content": {"application/json": {"schema": {"type": "object"}}}}
    service.paths["/report"]["get"]["responses"] = {"200": answer}
    result = guide(service)
    assert "text/csv" in {one.response.media_type for one in result.exchanges}
    assert result.found == []


@pytest.mark.parametrize(
    "is_right",
    [
        lambda given, secret: given.lower() == secret.lower(),
        lambda given, secret: given in secret.split(","),
        lambda given, secret: re.fullmatch(re.escape(secret), given),
    ],
)
def test_a_plain_word_from_outside_the_source_is_not_written_down(service, is_right):
    secret = "".join(secrets.choice("abcdefgh") for _ in range(7))

    @service.route("POST /doors", word=TEXT)
    def door(word):
        if is_right(word, secret):
            raise ValueError

    result = guide(service)
    assert secret not in repr(
        [(one.claim, one.scenario.variables, [step.body for step in one.scenario.steps]) for one in result.findings]
    )
