"""Whether Kinto's baseline stays green in process while its behaviour stays the same, and what a check costs.

    unshare --net python -m benchmarks.mutation.unchanged FOLDER

FOLDER is that of `python -m benchmarks.mutation kinto`, with its recording.
"""

import importlib.util
import re
import sys
from pathlib import Path

from benchmarks.mutation.__main__ import CHECK, timed

ROUNDS = 10


def main():
    folder = Path(sys.argv[1]).absolute()
    timed("fuzz", folder, "--apifuzz", "--apifuzz-seed=1")
    passed = sum(timed(f"fresh-{number}", folder, *CHECK) for number in range(ROUNDS))
    passed += sum(
        timed(f"used-{number}", folder, *CHECK, OLDER_BUCKETS=str(1 + 3 * number)) for number in range(ROUNDS)
    )
    print(f"{passed} of {2 * ROUNDS} checks passed")
    original = Path(importlib.util.find_spec("kinto").origin).parent / "core/resource/__init__.py"
    private = set(re.findall(r"def (_[a-z]\w+)\(", text := original.read_text()))
    others = [path.read_text() for path in original.parents[2].rglob("*.py") if path != original]
    names = [name for name in private if not any(name in other for other in others)]
    (changed := folder / "renamed.py").write_text(re.sub(rf"\b({'|'.join(names)})\b", r"\1_renamed", text))
    timed(f"{len(names)} functions renamed", folder, *CHECK, ORIGINAL=str(original), CHANGED=str(changed))


if __name__ == "__main__":
    main()
