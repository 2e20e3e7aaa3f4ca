"""Factories and throwaway users."""

import secrets
from contextlib import contextmanager

import pytest

from pytest_apifuzz.errors import UsageError
from tests.harness import fuzz, replays
from tests.services import NUMBER, TEXT, Refuse, Service, Table, members, resource

FEW = {"cases": 25}


def invoicing():
    service, invoices = Service(), Table()
    invoices.add(name="older")
    resource(service, "/invoices", invoices, key="invoice_id", skip=["create"])
    return service, invoices


async def later(make):
    return make()


@pytest.mark.parametrize("is_async", [False, True])
def test_what_a_factory_makes_may_be_changed_and_deleted(is_async):
    service, invoices = invoicing()

    def make():
        return invoices.add(name="new")["id"]

    result = fuzz(
        service.document, service, factories={"invoice_id": lambda: later(make) if is_async else make()}, **FEW
    )
    assert (len(result.run.reached), result.found, result.run.notes) == (4, [], [])
    assert invoices[1] == {"id": 1, "name": "older"}


def test_reads_share_what_a_factory_made():
    service, invoices = invoicing()
    factories = {"invoice_id": lambda: invoices.add(name="new")["id"]}
    fuzz(service.document, service, only=["GET /invoices/{invoice_id}"], factories=factories, phases="reach,sweep")
    assert len(invoices) == 2


def test_a_value_that_is_good_for_one_use():
    service, coupons = Service(), Table()

    @service.on("POST /orders", body=members("coupon", "count", coupon=NUMBER, count=NUMBER), creates=True)
    def order(call):
        if not coupons.pop(call.body["coupon"], None):
            raise Refuse(400, {"error": "the coupon is already used"})
        return (500, None) if call.body["count"] == 0 else {}

    result = fuzz(service.document, service, factories={"coupon": lambda: coupons.add()["id"]}, phases="reach,sweep")
    assert result.found == [("POST /orders", "server-error")]


def test_a_factory_is_called_again_after_a_rollback():
    service, invoices = invoicing()

    @contextmanager
    def rolled_back():
        yield
        invoices.clear()

    factories = {"invoice_id": lambda: invoices.add(name="new")["id"]}
    result = fuzz(service.document, service, factories=factories, isolate=rolled_back, phases="reach")
    assert len(result.run.reached) == 4


@pytest.mark.parametrize(
    ("factory", "message"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: None, "returned None"), (object, "the key of")],
)
def test_a_bad_factory_is_named(factory, message):
    service, _ = invoicing()
    with pytest.raises(UsageError, match=f"(?s)invoice_id.*{message}"):
        fuzz(service.document, service, factories={"invoice_id": factory})


class Accounts(Service):
    def __init__(self, *, signs_up=False, by_cookie=False, everyone_is=None):
        super().__init__()
        self.users, self._everyone_is = {"own": {"email": "own@example.com", "bio": ""}}, everyone_is
        self.on("GET /users/me", lambda call: {key: self.caller(call)[key] for key in ("email", "bio")})
        self.on("PATCH /users/me", self.change, body=members("bio", bio=TEXT))
        self.on("DELETE /users/me", lambda call: self.caller(call).clear())
        self.on("POST /keys/rotate", lambda call: self.users.clear())
        self.on("PATCH /session-policy", lambda call: self.users.clear())
        if signs_up:
            self.on("POST /signup", self.sign_up, body=members("email", "password", email=TEXT, password=TEXT))
            login = members("username", "password", username=TEXT, password=TEXT)
            self.on("POST /login", lambda call: self.log_in(call, by_cookie), body=login)

    def caller(self, call):
        sent = call.environ.get("HTTP_AUTHORIZATION", "").removeprefix("Bearer ")
        if not (user := self.users.get(self._everyone_is or sent or call.environ.get("HTTP_COOKIE", "")[4:])):
            raise Refuse(401)
        return user

    def change(self, call):
        self.caller(call)["bio"] = call.body["bio"]
        return (500, None) if call.body["bio"] == "" else {}

    def add(self, **user):
        token = secrets.token_hex(8)
        self.users[token] = {"email": f"{token}@example.com", "bio": "", **user}
        return {"Authorization": f"Bearer {token}"}

    def sign_up(self, call):
        self.add(**call.body)

    def log_in(self, call, by_cookie):
        for token, user in self.users.items():
            if (user.get("email"), user.get("password")) == (call.body["username"], call.body["password"]):
                return (200, {}, {"Set-Cookie": f"sid={token}; Path=/"}) if by_cookie else {"access_token": token}
        raise Refuse(400)

    def run(self, **options):
        result = fuzz(self.document, self, header="Authorization: Bearer own", **FEW, **options)
        assert self.users["own"] == {"email": "own@example.com", "bio": ""}
        assert not result.sent("POST /keys/rotate")
        return result


def test_the_own_account_is_tested_as_a_user_from_the_fixture():
    service = Accounts()
    result = service.run(new_user=service.add)
    assert result.run.reached == {"GET /users/me", "PATCH /users/me", "DELETE /users/me"}
    assert result.found == [("PATCH /users/me", "server-error")]
    assert replays(result.findings[0], service, new_user=service.add)
    with pytest.raises(AssertionError, match="needs the apifuzz_new_user fixture"):
        replays(result.findings[0], service, header="Authorization: Bearer own")


@pytest.mark.parametrize("by_cookie", [False, True])
def test_a_user_is_signed_up_and_logged_in_where_the_api_can(by_cookie):
    service = Accounts(signs_up=True, by_cookie=by_cookie)
    result = service.run(only=["PATCH /users/me", "DELETE /users/me"])
    assert {"PATCH /users/me", "DELETE /users/me"} <= result.run.reached
    assert result.found == [("PATCH /users/me", "server-error")]
    assert replays(result.findings[0], Accounts(signs_up=True, by_cookie=by_cookie))


@pytest.mark.parametrize("has_fixture", [False, True])
def test_nothing_is_sent_to_an_app_that_takes_every_caller_for_the_runs_user(has_fixture):
    service = Accounts(signs_up=True, everyone_is="own")
    result = service.run(new_user=service.add if has_fixture else None, phases="reach")
    assert not result.sent("DELETE /users/me")


def test_the_runs_own_credentials_are_no_throwaway():
    with pytest.raises(UsageError, match="the run's own credentials"):
        Accounts().run(new_user=lambda: {"Authorization": "Bearer own"})
