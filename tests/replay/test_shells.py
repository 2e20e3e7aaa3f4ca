"""Printed commands and output on Windows."""

import base64
import json
import os
import re
import subprocess
import sys

import pytest

from pytest_apifuzz.formats import shell
from pytest_apifuzz.formats.curl import curl
from pytest_apifuzz.wire.messages import Request
from tests.replay.blog import entry, write_har

JSON = (("Content-Type", "application/json"),)


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(shell, "sys", type("Windows", (), {"platform": "win32", "__stdout__": None}))
    for name in "MSYSTEM", "PROMPT":
        monkeypatch.delenv(name, raising=False)
    return monkeypatch


def test_a_command_is_quoted_for_the_users_shell(windows):
    words = ["pytest", "-m", r"--replay=a b\c.yaml", "--header=X-Key: ${X_KEY}", "--url=http://h/?a=1&b=2"]
    quoted = r'-m "--replay=a b\c.yaml" "--header=X-Key: ${X_KEY}" "--url=http://h/?a=1&b=2"'
    assert shell.command_line(words) == f"pytest --% {quoted}"
    assert shell.command_line(["pytest", r"--replay=bugs\a.yaml"]) == r"pytest --replay=bugs\a.yaml"
    windows.setenv("PROMPT", "$P$G")
    assert shell.command_line(words) == f"pytest {quoted}"
    windows.setenv("MSYSTEM", "MINGW64")
    assert shell.command_line(words) == "pytest " + quoted.replace('"', "'")


def test_curl_on_windows(windows):
    line = curl(Request("PUT", "http://h", "/a%20b%20c", JSON, b'{"a": "b c"}'), ["Authorization"])
    assert line == (
        'curl.exe --% -X PUT "http://h/a%20b%20c" -H "Content-Type: application/json" '
        r'-H "Authorization: %AUTHORIZATION%" --data-raw "{\"a\": \"b c\"}"'
    )


@pytest.mark.parametrize("body", [b'{"a": "x & calc"}', b'"', b"%PATH%", b"a\nb", b"\0\xff", "é".encode()])
def test_what_a_windows_shell_would_change_or_run_never_reaches_it(windows, body):
    line = curl(Request("PUT", "http://h", "/a", JSON, body))
    assert re.fullmatch(r'python -c "[^"%$`]*"', line)
    arguments, data = map(base64.b64decode, re.findall(r"b64decode\('(.*?)'\)", line))
    assert (json.loads(arguments)[-3:], data) == (["Content-Type: application/json", "--data-binary", "@-"], body)


def test_a_curl_line_holds_nothing_that_the_output_would_escape(monkeypatch):
    monkeypatch.setattr(sys, "__stdout__", type("Narrow", (), {"encoding": "cp1252"}))
    assert curl(Request("PUT", "http://h", "/", JSON, "☃".encode())).startswith(r"printf '\342\230\203' | curl")


def test_narrow_output_escapes_messages_and_leaves_files_in_utf_8(blog):
    def apifuzz(*arguments):
        command = [sys.executable, "-c", "from pytest_apifuzz.cli.main import main; main()", *arguments]
        environment = os.environ | {"PYTHONIOENCODING": "cp1252", "XDG_CONFIG_HOME": os.getcwd()}
        return subprocess.run(command, env=environment, capture_output=True, timeout=60)

    capture = write_har(entry("GET", f"{blog.url}/a", answer={"ok": "☃"}))
    replayed = apifuzz("replay", capture)
    assert (replayed.returncode, rb'"\u2603" -> true' in replayed.stdout) == (1, True)
    assert "☃" in apifuzz("convert", capture, "--to", "yaml").stdout.decode()
