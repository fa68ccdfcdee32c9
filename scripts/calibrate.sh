#!/usr/bin/env bash
# Fits the emulator's time model to the file that gpu_check.sh wrote. Try --help.
set -euo pipefail
# shellcheck source=scripts/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/python_env.sh"

need_python
PYTHONPATH=$kerf_root/benchmarks exec "$python" -m peers.calibrate "$@"
