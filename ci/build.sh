#!/usr/bin/env bash
# Builds everything with warnings as errors.
set -euo pipefail

KERF_WERROR=ON exec "$(dirname "${BASH_SOURCE[0]}")/../scripts/build.sh" "$@"
