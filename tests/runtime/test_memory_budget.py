import mmap
import sys

import numpy as np
import pytest

from mdpspec import LimitError, Limits
from mdpspec.runtime import system_memory
from mdpspec.runtime.memory_budget import MemoryBudget

MB = 10**6
UNCAPPED = {"memory/memory.limit_in_bytes": "9223372036854771712", "memory.max": "max"}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("membership", "files", "free"),
    [
        ("0::/", {"memory.max": 300 * MB}, 250 * MB),
        ("0::/slurm/job/step", {"slurm/job/memory.max": 200 * MB, "slurm/job/step/memory.max": "max"}, 150 * MB),
        ("0::/a:b", {"a:b/memory.max": 200 * MB, "a:b/memory.stat": f"anon {120 * MB}\nfile {70 * MB}"}, 80 * MB),
        ("5:cpu:/x\n4:hugetlb,memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 100 * MB}, 50 * MB),
        ("4:memory:/docker/on-the-host", {"memory/memory.limit_in_bytes": 90 * MB}, 40 * MB),
        ("0::/mine", {"other/memory.max": MB, "mine/memory.max": 70 * MB}, 20 * MB),
    ],
)
def test_the_tightest_cap_on_the_way_to_the_root_counts(tmp_path, monkeypatch, membership, files, free):
    for name, text in (UNCAPPED | files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(system_memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(system_memory, "_MEMBERSHIPS", tmp_path / "membership")
    monkeypatch.setattr(system_memory, "resident_bytes", lambda: 50 * MB)
    assert MemoryBudget(Limits()).left() == free


def test_a_given_limit_counts_the_model_and_what_has_been_taken_since():
    budget = MemoryBudget(Limits(memory=100 * MB), held=20 * MB)
    assert budget.allows(70 * MB) and not budget.allows(81 * MB)
    taken = mmap.mmap(-1, 50 * MB)  # Unlike an array's, its pages are sure to be new, and to be given back.
    np.frombuffer(taken, np.uint8).fill(1)
    with pytest.raises(LimitError, match=r"factoring takes about 1\d\d,.* the limit is 100,000,000"):
        budget.require_more(40 * MB, "factoring")
    taken.close()
    budget.require_more(40 * MB, "factoring")


def test_without_a_limit_the_refusal_names_what_the_machine_has(monkeypatch):
    monkeypatch.setattr(system_memory, "free_bytes", lambda: 500 * MB)
    with pytest.raises(LimitError, match=r"about 700,000,000 bytes .* the limit is 600,000,000"):
        MemoryBudget(Limits(), held=100 * MB).require_more(600 * MB, "factoring")
