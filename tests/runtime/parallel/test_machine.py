import os
from pathlib import Path

import pytest

from nearline.runtime.parallel import machine
from nearline.runtime.parallel.threads import thread_count
from nearline.tables.reading.budget import Budget

GB = 10**9
VERSION_1 = "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n0::/\n"
ONE_CORE_AND_2_GB = {
    "version 1, its own group as the root": (
        VERSION_1,
        {
            "cpu/cpu.cfs_quota_us": 50_000,
            "cpu/cpu.cfs_period_us": 50_000,
            "memory/memory.limit_in_bytes": 2 * GB,
        },
    ),
    "version 1, nested": (
        VERSION_1,
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100_000,
            "cpu/docker/abc/cpu.cfs_quota_us": 50_000,
            "cpu/docker/abc/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/docker/abc/memory.limit_in_bytes": 2 * GB,
        },
    ),
    "version 2": ("0::/\n", {"cpu.max": "100000 100000", "memory.max": 2 * GB}),
    "version 2, nested": ("0::/a/b\n", {"a/b/cpu.max": "100000 100000", "a/b/memory.max": 2 * GB}),
    "version 2, limited by an ancestor": (
        "0::/a/b/c\n",
        {
            "a/cpu.max": "100000 100000",
            "a/memory.max": 2 * GB,
            "a/b/cpu.max": "400000 100000",
            "a/b/memory.max": 8 * GB,
            "a/b/c/cpu.max": "max 100000",
            "a/b/c/memory.max": "max",
        },
    ),
}


@pytest.fixture
def contain(monkeypatch):
    """Put the process in a container with these control groups, on a machine of 8 cores and 64 GB."""

    def contain(memberships, files):
        Path("cgroup").write_text(memberships)
        for name, content in files.items():
            Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
            Path("groups", name).write_text(f"{content}\n")
        machine._processor_quota.cache_clear()

    monkeypatch.setattr(machine, "_MEMBERSHIPS", Path("cgroup"))
    monkeypatch.setattr(machine, "_GROUPS", Path("groups"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 1000, "SC_PHYS_PAGES": 64 * 10**6}.get, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield contain
    machine._processor_quota.cache_clear()


@pytest.mark.parametrize("kind", ONE_CORE_AND_2_GB)
def test_a_container_limits_the_threads_and_the_budget(kind, contain):
    contain(*ONE_CORE_AND_2_GB[kind])
    assert thread_count(None) == 1
    assert Budget.of(None, wants_all_rows=True).size == GB


def test_without_limits_the_machine_counts(contain):
    contain("0::/a\n", {"a/cpu.max": "max 100000", "a/memory.max": "max"})
    assert thread_count(None) == 8
    assert Budget.of(None, wants_all_rows=True).size == 32 * GB
    assert Budget.of(None).size == GB


@pytest.mark.parametrize("wants_all_rows", [False, True])
def test_the_budget_of_a_small_container_is_half_its_memory(wants_all_rows, contain):
    contain("0::/\n", {"cpu.max": "250000 100000", "memory.max": GB // 2})
    assert thread_count(None) == 3
    assert Budget.of(None, wants_all_rows).size == GB // 4
