"""What an answer should not show."""

from typing import NamedTuple

from pytest_apifuzz.lexicon import PEOPLE, phrases, vocabulary


class Kind(NamedTuple):
    name: str
    pattern: str
    hints: tuple[str, ...]
    """An answer in which the pattern can be found has one of these, even as JSON or HTML."""


STACK_TRACE = Kind(
    "a stack trace",
    r'File (?:"|&quot;|&#34;)[^\n]{1,300}\.py(?:"|&quot;|&#34;), line \d+'
    r"|\bat [\w$./<>]+\([\w$]+\.(?:java|kt|scala):\d+\)"
    r"|\bat [^\n]{1,300}\.[cm]?[jt]s:\d+:\d+"
    r"|\bat [^\n]{1,300}\.cs:line \d+"
    r"|goroutine \d+ \[running\]"
    r"|\.rb:\d+:in "
    r"|#\d+ \S+\.php\(\d+\): ",
    (", line ", ".java:", ".kt:", ".scala:", "js:", "ts:", ".cs:line", "goroutine ", ".rb:", ".php("),
)
DATABASE_ERROR = Kind(
    "a database error",
    r"\b(?:sqlite3|psycopg2?(?:\.errors)?|pymysql\.err|asyncpg\.exceptions|MySQLdb|sqlalchemy\.exc|django\.db\.utils)"
    r"\.\w*(?:Error|Violation)|\[SQL: |SQLSTATE[ \[]\d|SQLITE_(?:ERROR|CONSTRAINT|MISMATCH)|\bSQL\w*Exception"
    r"|\bORA-\d{5}|E11000 duplicate key|Duplicate entry '.*' for key"
    r"|(?:UNIQUE|NOT NULL|FOREIGN KEY|CHECK) constraint failed|violates [a-z -]{5,11} constraint"
    r'|error in your SQL syntax|syntax error at or near|near "[^"]*": syntax error|unrecognized token: "'
    r"""|Unique constraint failed on|(?:column|relation) "[^"]*" does not exist|Unknown column '[^']*' in"""
    r"|no such (?:table|column): |invalid input syntax for (?:type|integer|uuid)",
    (
        *("SQL", "sql", "psycopg", "asyncpg", "django.db", "ORA-", "E11000", " constraint"),
        *("syntax", "unrecognized token", "no such ", "Duplicate entry", "column ", "relation "),
    ),
)
PASSWORD_HASH = Kind(
    "a password hash",
    r"\$2[abxy]\$\d\d\$[./\w]{53}|\$(?:argon2(?:i|d|id)|scrypt|pbkdf2[\w-]*|[56y])\$[\w./+=,$]{20,}"
    r"|\b(?:pbkdf2[_:]sha\d+|scrypt|argon2)[$:][\w./+=,:$]*\$[\w./+=]{20,}|\{SSHA\d*\}[\w/+=]{20,}",
    ("$", "{SSHA"),
)
BY_TEXT = (PASSWORD_HASH, STACK_TRACE, DATABASE_ERROR)

PASSWORDS = phrases("password passwd plain_password")
HASH_NAMES = phrases("password_hash hashed_password password_digest encrypted_password passwd_hash pwd_hash pass_hash")
HAVE_LOGINS = vocabulary("user account customer member employee admin me profile register signup person staff") | PEOPLE
LOGINS = vocabulary("id email username login name")
STATES = vocabulary("password enabled disabled required optional set unset yes no filtered secret protected")
"""What stands in place of a password, or says something about it."""
REPORTS = vocabulary("log traceback trace stacktrace exception failure job run execution")
"""A path with such a word is there to tell of errors."""
COMPLAINTS = vocabulary("error warning debug message detail reason cause stack trace traceback stacktrace exception")
