import billing
import pytest


def new_user():
    return {"Authorization": f"Bearer {billing.add_user()}"}


@pytest.fixture(scope="session")
def apifuzz_auth():
    return new_user()


@pytest.fixture(scope="session")
def apifuzz_values():
    """A factory: apifuzz calls it whenever it needs another invoice."""
    return {"invoice_number": lambda: billing.import_invoice()["number"]}


@pytest.fixture(scope="session")
def apifuzz_new_user():
    """The function itself, not its result: apifuzz calls it whenever it needs another user to change or delete."""
    return new_user
