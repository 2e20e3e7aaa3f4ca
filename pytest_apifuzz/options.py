"""The options of pytest and of the command. Each is the setting of the same name, and is checked in settings.py."""

import re
from typing import NamedTuple


class Option(NamedTuple):
    metavar: str
    """Empty for a flag."""
    description: str
    repeats: bool = False


OPTIONS = {
    "spec": Option("PATH_OR_URL", "the OpenAPI document; pytest gets one test per operation"),
    "url": Option("URL", "base URL of the server; for a replay it replaces the recorded one"),
    "app": Option("MODULE:NAME", "a WSGI or ASGI app to call in process"),
    "overlay": Option("FILE", "an OpenAPI Overlay to apply to the document; repeatable", True),
    "remote-refs": Option("", "let the document refer to files on other hosts"),
    "header": Option("'NAME: VALUE'", "the user's credentials, or any header to add; repeatable", True),
    "other-header": Option("'NAME: VALUE'", "a second user's, for cross-user checks; repeatable", True),
    "basic-auth": Option("USER:PASSWORD", "the user's credentials, for HTTP Basic"),
    "other-basic-auth": Option("USER:PASSWORD", "the same for the second user"),
    "oauth-user": Option("USER:PASSWORD", "the user's credentials, for the document's OAuth2 password flow"),
    "other-oauth-user": Option("USER:PASSWORD", "the same for the second user"),
    "oauth-client": Option("ID:SECRET", "the OAuth2 client; without a user, for the client-credentials flow"),
    "oauth-token-url": Option("URL", "where to log in, if not at the document's tokenUrl on the target"),
    "oauth-scope": Option("'SCOPE ...'", "the scopes to ask for (default those that the operations need)"),
    "auth-command": Option("CMD", "a command that prints the user's credentials"),
    "other-auth-command": Option("CMD", "the same for the second user"),
    "auth-interval": Option("SECONDS", "how often to refresh credentials"),
    "insecure": Option("", "do not verify the server's certificate"),
    "ca-bundle": Option("FILE", "certificates to trust"),
    "client-cert": Option("FILE", "a client certificate, or `auto` for the one pinned to the host"),
    "client-key": Option("FILE", "its key"),
    "other-client-cert": Option("FILE", "the second user's client certificate"),
    "other-client-key": Option("FILE", "its key"),
    "proxy": Option("URL", "an http, https, socks5 or socks5h proxy"),
    "tls-profile": Option("NAME", "imitate a browser's TLS handshake, such as chrome; needs the `impersonate` extra"),
    "http1": Option("", "with a TLS profile, stay on HTTP/1.1"),
    "timeout": Option("SECONDS", "how long to wait for an answer (default 10)"),
    "settle": Option("SECONDS", "how long a write may take to become visible (default 2)"),
    "rate-limit": Option("PER_SECOND", "most requests a second, over all processes"),
    "concurrency": Option("N", "most requests in flight (default 1; with `time`, up to 8 if that is faster)"),
    "transient": Option("STATUS,...", "statuses to retry before they count (default 502,503,504)", True),
    "cases": Option("N", "cases per operation (default 100)"),
    "time": Option("SECONDS", "instead, a budget for the whole run"),
    "phases": Option("NAME,...", "of reach, sweep, checks, sequences, fuzz, guided (default all)", True),
    "seed": Option("N", "the same seed gives the same requests"),
    "source": Option("PATH", "the code that guides the search (default the project's own); repeatable", True),
    "strategy": Option("NAME,...", "run these testing strategies instead of the default ones", True),
    "sorter": Option("NAME", "how operations are ordered while reaching them (default dynamic)"),
    "qualifiable-names": Option("NAME,...", "field names that need their resource's name (default id,name)", True),
    "enable": Option("ORACLE,...", "switch on opt-in oracles", True),
    "disable": Option("ORACLE,...", "switch off oracles", True),
    "strict": Option("", "also report invalid input that the server coerced without loss"),
    "include": Option("REGEX", "only operations whose path or 'METHOD /path' matches; repeatable", True),
    "exclude": Option("REGEX", "never send these operations; repeatable", True),
    "read-only": Option("", "send only GET, HEAD and OPTIONS"),
    "disposable": Option("", "all data on the server may be changed or deleted"),
    "min-reached": Option("PERCENT", "fail the run if fewer of its operations succeeded"),
    "replay": Option("PATH", "adds one test per stored bug in this file or folder; repeatable", True),
    "baseline": Option("DIR", "adds one test per operation that compares its behaviour with the recording in DIR"),
    "allow-additive": Option("", "let a baseline pass if answers have only gained fields"),
    "verbatim": Option("", "replay recorded ids as they are, instead of re-binding them"),
    "origin": Option("NAME,...", "of a trace, replay only the records with these origins", True),
    "escapes": Option("auto|python|plain", "how a RESTler log is escaped"),
    "clean-up": Option("", "delete what a replay created"),
    "ignore-drift": Option("JSONPATH", "a body field that may differ from the recording; repeatable", True),
    "volatile-headers": Option("NAME,...", "more response headers that may differ from the recording", True),
    "captured-credentials": Option("", "use a capture's secrets instead of redacting them"),
    "captured-bodies": Option("", "use a capture's binary and unstructured bodies"),
    "any-origin": Option("", "let captured credentials go to another origin than the captured one"),
    "known": Option("DIR", "replay files of accepted bugs, which xfail"),
    "server-log": Option("FILE", "a live server's log, from which crashes get their stack traces"),
    "out": Option("DIR", "where results go (default .apifuzz)"),
    "run-name": Option("NAME", "keep this run's results in a subfolder of that name"),
    "write": Option(
        "NAME,...", "extra outputs: restler, trace, har, html, markdown, sarif, overlay, dot, restassured, okhttp", True
    ),
    "write-passing": Option("", "write Java tests for passing scenarios too"),
    "graph-file": Option("NAME", "name of the dot output (default graph.dot)"),
    "log-level": Option("LEVEL", "debug, info (default), warning or error"),
}


def shell_variable(name: str) -> str:
    """What stands for a secret option or header in a command that we print."""
    return re.sub(r"\W|^(?=\d)", "_", name.upper(), flags=re.ASCII)
