#!/usr/bin/env bash
# Runs clang-tidy on all code and tests, or on the given files and folders.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"

need_packages clang-tidy=clang-tidy python3=python3
# The build makes the compile commands and the generated headers. It keeps the flags that it has.
if grep -qsx KERF_WERROR:BOOL=ON "$kerf_build/CMakeCache.txt"; then export KERF_WERROR=ON; fi
build all
exec python3 "$kerf_root/ci/cached_tidy.py" "$(command -v clang-tidy-14 || command -v clang-tidy)" \
  "$kerf_root" "$kerf_build" "$kerf_cache/tidy" "$@"
