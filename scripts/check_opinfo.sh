#!/usr/bin/env bash
# Installs PyTorch in a private environment, and runs its own OpInfo samples through Kerf's backend. Try --help.
set -euo pipefail
# shellcheck source=scripts/lib/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/python_env.sh"

need_kerf_package
exec "$python_env/bin/python" "$kerf_root/python/tests/opinfo.py" "$@"
