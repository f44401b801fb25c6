"""The host memory that this process may use, and the number of workers that fit in it."""

import os
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUPS_PATH = Path("/proc/self/cgroup")
_WORKER_OVERHEAD_BYTES = 400 << 20  # The size of a process that has imported torch, the largest library.


def _read_cgroup_memory_limits() -> list[int]:
    """Return the limits in bytes that a container or a batch job sets on this process through cgroups v1 or v2."""
    limit_paths = []
    for line in _PROCESS_CGROUPS_PATH.read_text().splitlines() if _PROCESS_CGROUPS_PATH.is_file() else []:
        _, controllers, cgroup_name = line.split(":", 2)
        if not controllers:  # cgroups v2
            root, filename = _CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            root, filename = _CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        cgroup = Path(cgroup_name.lstrip("/"))
        limit_paths += [root / directory / filename for directory in (cgroup, *cgroup.parents)]
    limits = (path.read_text().strip() for path in limit_paths if path.is_file())
    return [int(limit) for limit in limits if limit.isdecimal()]


def _get_available_bytes() -> int:
    try:
        from psutil import virtual_memory

        available_bytes = virtual_memory().available
    except ImportError:  # A GPU host may have only the packages of `make gpu-packages`.
        available_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    return min([available_bytes, *_read_cgroup_memory_limits()])


def compute_max_workers(job_bytes: int) -> int:
    """Return how many workers fit in the available memory if each one's job needs `job_bytes`: at least 1."""
    return max(1, _get_available_bytes() // (job_bytes + _WORKER_OVERHEAD_BYTES))
