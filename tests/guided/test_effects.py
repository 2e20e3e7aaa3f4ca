import os
import shlex
import sqlite3
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import sqlalchemy
from sqlalchemy.orm import Session, declarative_base, relationship, selectinload

from pytest_apifuzz.formats import native
from pytest_apifuzz.wire.redaction import Redactor
from tests.guided.conditions import NUMBER, TEXT, Service
from tests.guided.guiding import guide, replays
from tests.runners import runner_on
from tests.servers import serve


def using(use, label="GET /things"):
    """The error is swallowed, so that the answer shows nothing."""
    service = Service(mended=True, parts=())

    @service.route(label, name=TEXT)
    def handle(name):
        with suppress(sqlite3.Error, sqlalchemy.exc.SQLAlchemyError, OSError, ValueError):
            use(name)

    return service


def query(statement, *values):
    sqlite3.connect(":memory:").execute(statement, values)


def through_sqlalchemy(statement, **values):
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        connection.execute(sqlalchemy.text(statement), values)


def read_if_there(path):
    return path.is_file() and path.read_bytes()


def shell(line):
    subprocess.run(line, shell=True, capture_output=True, check=False)


FOLDER = Path(__file__).parent
INJECTABLE = {
    "quoted": (lambda name: query(f"select 1 where 'a' = '{name}'"), "an SQL statement"),
    "bare": (lambda name: query(f"select 1 as x order by {name}"), "an SQL statement"),
    "sqlalchemy": (lambda name: through_sqlalchemy(f"select 1 where 'a' like '%{name.upper()}%'"), "an SQL statement"),
    "shell": (lambda name: shell(f"echo {name}"), "a shell command"),
    "shell, in quotes": (lambda name: shell(f'echo "{name}"'), "a shell command"),
    "file": (lambda name: (FOLDER / f"{name}.txt").read_text(), "out of its folder"),
    "file that must exist": (lambda name: read_if_there((FOLDER / name).resolve()), "out of its folder"),
}
SAFE = {
    "bound": lambda name: query("select 1 where 'a' = ?", name),
    "bound by sqlalchemy": lambda name: through_sqlalchemy("select :name", name=name),
    "escaped": lambda name: query("select '{}'".format(name.replace("'", "''"))),
    "identifier": lambda name: query('select 1 as "{}"'.format(name.replace('"', '""'))),
    "words": lambda name: query("select " + ", ".join(repr(word) for word in name.split() if word.isalnum())),
    "quoted for the shell": lambda name: shell(f"echo {shlex.quote(name)}"),
    "no shell": lambda name: subprocess.run(["echo", name], capture_output=True, check=False),
    "base name": lambda name: (FOLDER / os.path.basename(name)).read_text(),
    "checked": lambda name: (FOLDER / name).resolve().is_relative_to(FOLDER) and (FOLDER / name).read_text(),
}


@pytest.mark.parametrize("kind", INJECTABLE)
def test_injection_is_found_although_the_answer_shows_nothing(kind):
    use, outcome = INJECTABLE[kind]
    (finding,) = guide(using(use)).findings
    assert (finding.claim.oracle, finding.claim.field, finding.reproduced) == ("injection", "query.name", True)
    assert outcome in finding.claim.summary
    assert finding.site.file == __file__
    assert replays(finding, using(use))
    assert not replays(finding, using(SAFE["bound"]))


@pytest.mark.parametrize("kind", SAFE)
def test_text_that_stays_text_is_no_injection(kind):
    assert guide(using(SAFE[kind])).found == []


def test_a_marker_makes_no_file_outside_the_folder(tmp_path):
    def save(name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("")

    assert guide(using(save, "POST /things")).found == [("POST /things", "injection")]
    assert not Path("/apifuzz-absent").exists()


def test_such_a_replay_sends_nothing_to_a_live_server():
    (finding,) = guide(using(INJECTABLE["file"][0])).findings
    scenario, names = native.parse(native.dump(finding.scenario, Redactor()).encode(), "bug"), []
    with serve(using(names.append).app) as url, runner_on(url) as runner:
        assert "the app must run in process" in runner.run(scenario).stopped
    assert names == []


Base = declarative_base()


class Post(Base):
    __tablename__ = "posts"
    id = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)
    comments = relationship("Comment")


class Comment(Base):
    __tablename__ = "comments"
    id = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)
    post_id = sqlalchemy.Column(sqlalchemy.ForeignKey("posts.id"))


def blog(*, eager, page=None, older=0):
    service, engine = Service(mended=True, parts=()), sqlalchemy.create_engine("sqlite://")
    Base.metadata.create_all(engine)

    @service.route("POST /posts", status=201, title=TEXT)
    def create(title):
        with Session(engine) as session:
            session.add(post := Post())
            session.commit()
            return {"id": post.id}

    @service.route("GET /posts")
    def listing():
        with Session(engine) as session:
            posts = session.query(Post).options(*[selectinload(Post.comments)] * eager).limit(page)
            return {"items": [{"id": post.id, "comments": len(post.comments)} for post in posts]}

    with Session(engine) as session:
        session.add_all(Post() for _ in range(older))
        session.commit()
    return service


@pytest.mark.parametrize("older", [0, 30])
def test_a_query_for_each_item_is_shown_with_its_line(older):
    (finding,) = guide(blog(eager=False, page=20, older=older)).findings
    assert (finding.claim.operation, finding.claim.oracle) == ("GET /posts", "query-growth")
    assert "FROM comments WHERE ? = comments.post_id" in finding.claim.summary
    assert "len(post.comments)" in Path(__file__).read_text().splitlines()[finding.site.line - 1]
    assert replays(finding, blog(eager=False))
    assert not replays(finding, blog(eager=True))


@pytest.mark.parametrize("older", [0, 30])
def test_one_query_for_all_items_is_no_growth(older):
    assert guide(blog(eager=True, page=20, older=older)).found == []


def test_a_query_for_each_parent_is_found_although_the_orm_fetches_a_shared_one_once():
    service, engine = Service(mended=True, parts=()), sqlalchemy.create_engine("sqlite://")
    Base.metadata.create_all(engine)

    def added(record):
        with Session(engine) as session:
            session.add(record)
            session.commit()
            return {"id": record.id}

    service.route("POST /posts", status=201, title=TEXT)(lambda title: added(Post()))
    service.route("POST /comments", status=201, post_id=NUMBER)(lambda post_id: added(Comment(post_id=post_id % 2**31)))

    @service.route("GET /comments")
    def listing():
        with Session(engine) as session:
            posts = {comment.id: session.get(Post, comment.post_id) for comment in session.query(Comment)}
            return {"items": [{"id": key} for key in posts]}

    assert guide(service, only=["GET /comments"]).found == [("GET /comments", "query-growth")]
