#!/usr/bin/env bash
# Builds with warnings as errors, and runs all tests.
set -euo pipefail

KERF_WERROR=ON exec "$(dirname "${BASH_SOURCE[0]}")/../scripts/test.sh" "$@"
