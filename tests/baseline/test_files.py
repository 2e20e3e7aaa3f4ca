"""The file format: what a release has written, and what people do to it."""

import codecs
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_apifuzz.baseline import files
from pytest_apifuzz.baseline.folder import file_for, recordings_in
from pytest_apifuzz.baseline.patches import patch, patched
from pytest_apifuzz.errors import UsageError
from tests.baseline.shop import shop

FORMAT_1 = Path(__file__).with_name("samples")
SAMPLE = FORMAT_1 / "items-id.get.baseline.yaml"
JSON = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


def test_format_1_still_passes_and_still_catches(gate):
    shutil.copytree(FORMAT_1, gate.folder)
    gate.check(shop()).assert_outcomes(passed=2)
    gate.check(shop("formula")).assert_outcomes(failed=2)


@pytest.mark.parametrize("path", sorted(FORMAT_1.iterdir()), ids=lambda path: path.name)
def test_a_file_is_written_as_it_was_read(path):
    assert files.dump(files.load(path)) == path.read_text()


@settings(derandomize=True, database=None, deadline=None)
@given(JSON, JSON)
def test_a_patch_gives_the_answer_back(usual, actual):
    assert json.dumps(patched(usual, patch(usual, actual)), sort_keys=True) == json.dumps(actual, sort_keys=True)


@pytest.mark.parametrize(
    "save", [lambda text: text.replace("\n", "\r\n").encode(), lambda text: codecs.BOM_UTF8 + text.encode()]
)
def test_a_file_from_windows_means_the_same(tmp_path, save):
    (path := tmp_path / SAMPLE.name).write_bytes(save(SAMPLE.read_text()))
    assert recordings_in(tmp_path) == {"GET /items/{id}": path}
    assert files.load(path) == files.load(SAMPLE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("baseline: 1", "baseline: 2", "line 2: this version of pytest-apifuzz reads baseline format 1, not 2"),
        ("groups:", "<<<<<<< HEAD\ngroups:", "has a merge conflict"),
        ("status: 201", "staus: 201", "unknown key 'staus'"),
        ("{{ any time }}", "{{ any time", 'needs a name and a closing "}}"'),
    ],
)
def test_a_damaged_file_names_the_cause(tmp_path, old, new, message):
    (path := tmp_path / SAMPLE.name).write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(UsageError, match=message):
        files.load(path)


def test_a_later_format_is_not_recorded_over(gate):
    path = gate.write(f"baseline/{SAMPLE.name}", text := SAMPLE.read_text().replace("baseline: 1", "baseline: 2"))
    assert gate.record(shop(), "-k", "GET and id").ret == pytest.ExitCode.USAGE_ERROR
    assert path.read_text() == text


def test_operations_with_like_names_get_files_of_their_own(tmp_path):
    labels = ["GET /items", "GET /items/", "GET /Items", "GET /../items"]
    paths = {file_for(label, labels, tmp_path) for label in labels}
    assert (len(paths), {path.parent for path in paths}) == (4, {tmp_path})
