#!/usr/bin/env bash
# Installs Triton privately, and compares its products and attention with Kerf's on the emulator. Try --help.
set -euo pipefail
# shellcheck source=scripts/lib/triton_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/triton_env.sh"

need_triton_on_emulator "$@"
export PYTHONPATH=$kerf_root/benchmarks
exec "$python_env/bin/python" -m products --kerfc "$kerfc" --results "$kerf_cache/products.jsonl" "$@"
