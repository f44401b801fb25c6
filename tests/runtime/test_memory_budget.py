"""The memory budget of the workers."""

import pytest

from kinpipe.runtime.memory_budget import compute_max_workers


@pytest.mark.parametrize(
    ("cgroup_line", "limit_file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_worker_count_respects_parent_cgroup_limit(cgroup_line, limit_file, tmp_path, monkeypatch):
    (tmp_path / limit_file).parent.mkdir(parents=True)
    (tmp_path / limit_file).write_text(f"{1000 << 20}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{cgroup_line}\n")
    monkeypatch.setattr("kinpipe.runtime.memory_budget._CGROUP_ROOT", tmp_path)
    monkeypatch.setattr("kinpipe.runtime.memory_budget._PROCESS_CGROUPS_PATH", tmp_path / "cgroup")
    assert [compute_max_workers(job_mib << 20) for job_mib in (100, 101, 5000)] == [2, 1, 1]
