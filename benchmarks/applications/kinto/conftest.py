"""Kinto in process, with its memory store, accounts and history."""

import os

import kinto
import pytest
import webtest

SETTINGS = {
    "kinto.includes": "kinto.plugins.accounts kinto.plugins.history",
    "kinto.storage_backend": "kinto.core.storage.memory",
    "kinto.cache_backend": "kinto.core.cache.memory",
    "kinto.permission_backend": "kinto.core.permission.memory",
    "kinto.userid_hmac_secret": "benchmark",
    "multiauth.policies": "account",
    "multiauth.policy.account.use": "kinto.plugins.accounts.AccountsPolicy",
    "kinto.account_create_principals": "system.Everyone",
}


def create_app():
    return kinto.main({}, **SETTINGS)


@pytest.fixture(scope="session")
def apifuzz_target():
    app = create_app()
    for user in "bench", "other":
        webtest.TestApp(app).put_json(f"/v1/accounts/{user}", {"data": {"password": "bench"}})
        client = webtest.TestApp(app)
        client.authorization = ("Basic", (user, "bench"))
        for number in range(int(os.environ.get("OLDER_BUCKETS", "0"))):
            bucket = f"/v1/buckets/{user}-{number}"
            for path in "", "/groups/staff", "/collections/notes", "/collections/notes/records/first":
                client.put_json(bucket + path, {"data": {"title": f"Older {number}"}})
    return app


if __name__ == "__main__":
    print(webtest.TestApp(create_app()).get("/v1/__api__").text)
