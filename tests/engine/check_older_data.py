"""The property of test_older_data.py, on many more generated APIs."""

import pytest

from tests.engine.test_older_data import check_older_data_stays


@pytest.mark.parametrize("seed", range(4, 100))
def test_a_default_run_changes_no_older_data(seed):
    check_older_data_stays(seed)
