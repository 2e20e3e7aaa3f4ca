PYTHON ?= python3
SOURCES := pyproject.toml Makefile

.PHONY: test demo demo-baseline show-bugs show-changes lint compatibility benchmarks clean

test: .venv-dev/ready
	.venv-dev/bin/pytest -n auto --dist worksteal

# pytest fails, because the shop has bugs; the demo succeeds if it found exactly those that were planted.
demo: .venv-demo/ready
	@$(MAKE) --no-print-directory show-bugs BIN="$(CURDIR)/.venv-demo/bin" DEMO=conftest_examples/demo

show-bugs:
	cd "$(DEMO)" && rm -rf .apifuzz && { "$(BIN)/pytest" --apifuzz --apifuzz-seed=1 --apifuzz-write=html; test $$? = 1; }
	@"$(BIN)/python" "$(DEMO)/planted.py" "$(DEMO)/.apifuzz/report.json"

# Records the mended shop, changes three lines of a copy of it, and succeeds if the baseline then fails.
demo-baseline: .venv-demo/ready
	@$(MAKE) --no-print-directory show-changes BIN="$(CURDIR)/.venv-demo/bin" DEMO=conftest_examples/demo

show-changes:
	@"$(BIN)/python" "$(DEMO)/break_the_shop.py"

lint: .venv-dev/ready
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/ruff check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

compatibility:
	.ci/compatibility

# Not editable: Hypothesis would parse our sources for constants, as it does no installed package's.
benchmarks:
	$(PYTHON) -m venv .venv-benchmarks
	.venv-benchmarks/bin/pip install --quiet . flask
	.venv-benchmarks/bin/python -m benchmarks

clean:
	rm -rf .venv-dev .venv-demo .venv-benchmarks .venv-schemathesis conftest_examples/demo/.apifuzz

.venv-dev/ready: $(SOURCES)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable ".[dev]"
	touch $@

.venv-demo/ready: $(SOURCES)
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable . flask
	touch $@
