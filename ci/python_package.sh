#!/usr/bin/env bash
# Builds the Python package with warnings as errors, runs its tests, installs it outside the checkout, and lints its C++.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export KERF_WERROR=ON
scripts/test_python.sh --quiet
scripts/check_wheel.sh
ci/tidy.sh python
