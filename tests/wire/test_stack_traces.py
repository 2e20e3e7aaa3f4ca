import json

import pytest

from pytest_apifuzz.wire.messages import Response, Site
from pytest_apifuzz.wire.server_log import ServerLog
from pytest_apifuzz.wire.stack_traces import crashes_in

PYTHON = """\
ERROR:    Exception in ASGI application
Traceback (most recent call last):
  File "/venv/lib/python3.11/site-packages/psycopg/cursor.py", line 9, in execute
    raise error
psycopg.DataError: no NUL

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/srv/app/db.py", line 41, in save
    session.commit()
    ^^^^^^^^^^^^^^^^
  File "/venv/lib/python3.11/site-packages/sqlalchemy/engine.py", line 7, in run
    raise wrapped
sqlalchemy.exc.DataError: (psycopg.DataError) no NUL
[SQL: INSERT INTO posts]
(Background on this error at: https://sqlalche.me/e/20/9h9h)
"""
JAVA = """\
2026-01-01 ERROR 1 --- [exec-1] o.a.c.c.C.[dispatcherServlet] : Servlet.service() threw exception
jakarta.servlet.ServletException: Request processing failed
\tat org.springframework.web.servlet.FrameworkServlet.doPost(FrameworkServlet.java:914) ~[spring-webmvc-6.jar:6]
Caused by: java.lang.NumberFormatException: For input string: "x"
\tat java.base/java.lang.Integer.parseInt(Integer.java:662)
\tat com.shop.Orders.count(Orders.java:27)
\t... 48 more
"""
NODE = """\
TypeError: Cannot read properties of null (reading 'name')
    at createPost (/srv/routes/posts.js:12:30)
    at Layer.handle [as handle_request] (/srv/node_modules/express/lib/router/layer.js:95:5)
    at process.processTicksAndRejections (node:internal/process/task_queues:95:5)
"""
GO = """\
2026/01/01 12:00:00 http: panic serving 127.0.0.1:5000: runtime error: index out of range [0] with length 0
goroutine 6 [running]:
net/http.(*conn).serve.func1()
\t/usr/local/go/src/net/http/server.go:1898 +0xbe
panic({0x6a0, 0xc00})
\t/usr/local/go/src/runtime/panic.go:770 +0x132
main.first({0x7, 0xc0}, 0x0)
\t/srv/main.go:19 +0x1d
net/http.HandlerFunc.ServeHTTP(0x0, {0x7, 0xc0}, 0x0)
\t/usr/local/go/src/net/http/server.go:2166 +0x29
"""
DOTNET = """\
fail: Microsoft.AspNetCore.Server.Kestrel[13]
      System.DivideByZeroException: Attempted to divide by zero.
         at Shop.Orders.Share(Int32 count) in /src/Shop/Orders.cs:line 33
         at Microsoft.AspNetCore.Routing.EndpointMiddleware.Invoke(HttpContext httpContext)
"""
LOGS = {
    "Python": (PYTHON, "DataError", "(psycopg.DataError) no NUL", Site("/srv/app/db.py", 41, "save")),
    "Java": (
        JAVA,
        "NumberFormatException",
        'For input string: "x"',
        Site("com/shop/Orders.java", 27, "com.shop.Orders.count"),
    ),
    "Node": (
        NODE,
        "TypeError",
        "Cannot read properties of null (reading 'name')",
        Site("/srv/routes/posts.js", 12, "createPost"),
    ),
    "Go": (GO, "panic", "runtime error: index out of range [0] with length 0", Site("/srv/main.go", 19, "main.first")),
    ".NET": (
        DOTNET,
        "DivideByZeroException",
        "Attempted to divide by zero.",
        Site("/src/Shop/Orders.cs", 33, "Shop.Orders.Share"),
    ),
}
FORMS = {
    "plain": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "coloured": lambda text: "".join(f"\x1b[31m{line}\x1b[0m\n" for line in text.splitlines()),
    "Compose": lambda text: "".join(f"api-1  | {line}\n" for line in text.splitlines()),
    "Docker": lambda text: "".join(
        json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in text.splitlines(True)
    ),
    "JSON": lambda text: json.dumps({"level": "error", "err": {"stack": text}}) + "\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("language", LOGS)
def test_a_stack_trace_gives_the_error_and_the_line_of_the_apps_own_code(language, form):
    log, *expected = LOGS[language]
    crash = crashes_in(FORMS[form](log) + '127.0.0.1 - "GET /errors HTTP/1.1" 500\n')[-1]
    assert [crash.error, crash.message, crash.where] == expected


def test_a_crash_gets_only_what_was_logged_since_the_last_answer(tmp_path):
    path = tmp_path / "log"
    path.write_text(GO)
    log = ServerLog(path, is_shared=False)
    for started, (text, status) in enumerate([(JAVA, 400), (NODE, 500)]):
        with path.open("a") as file:
            file.write(text)
        log.note(Response(status), started)
    path.write_text(DOTNET)  # rotated
    log.note(Response(500), 2)
    errors = [crash and crash.error for crash in map(log.crash_of, range(3))]
    assert errors == [None, "TypeError", "DivideByZeroException"]
