#!/usr/bin/env bash
# Installs PyTorch and Liger privately, and compares their Triton kernels with Kerf's on the emulator. Try --help.
set -euo pipefail
# shellcheck source=scripts/lib/triton_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/triton_env.sh"

need_triton_on_emulator "$@"
liger=$kerf_cache/liger-kernel-0.8.7
[[ -e $liger ]] || pip_install "$liger" liger-kernel==0.8.7 || die "could not install Liger"
export PYTHONPATH=$kerf_root/benchmarks:$liger TORCHINDUCTOR_CACHE_DIR=$kerf_cache/inductor
exec "$python_env/bin/python" -m peers.compare_triton --kerfc "$kerfc" "$@"
