#!/usr/bin/env bash
# Installs PyTorch in a private environment, and times its products and attention beside Kerf's on the CPU. Try --help.
set -euo pipefail
# shellcheck source=scripts/lib/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/python_env.sh"

need_kerf_package
prepare_cpu_timing
exec "$python_env/bin/python" -m peers.compare_libraries "$@"
