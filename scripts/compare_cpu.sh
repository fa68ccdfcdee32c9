#!/usr/bin/env bash
# Installs PyTorch in a private environment, and times Kerf's CPU kernels against it. Try --help.
set -euo pipefail
# shellcheck source=scripts/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/python_env.sh"

build kerfc kerf_bridge
need_torch
# Page faults on fresh outputs would slow PyTorch several times over, so malloc keeps its memory, in huge pages.
export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=68719476736 GLIBC_TUNABLES=glibc.malloc.hugetlb=1
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$(nproc)} OMP_PROC_BIND=${OMP_PROC_BIND:-true}
export PYTHONPATH=$kerf_root/benchmarks TORCHINDUCTOR_CACHE_DIR=$kerf_cache/inductor
exec "$python_env/bin/python" -m peers.compare_cpu --build "$kerf_build" "$@"
