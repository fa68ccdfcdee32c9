#!/usr/bin/env bash
# Runs clang-tidy on all that build/ compiles, or on the given files and folders. The Python package's module has a
# build of its own: `ci/tidy.sh python` checks it, as ci/python_package.sh does.
set -euo pipefail
# shellcheck source=scripts/lib/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/python_env.sh"

# Unlike older ones, this version does not search the system's headers, and so takes a third of the time.
need_python_env tidy clang-tidy==23.1.7
tools=$python_env/bin
make_cache
# The build makes the compile commands and the generated headers. It keeps the flags that it has.
if grep -qsx KERF_WERROR:BOOL=ON "$kerf_build/CMakeCache.txt"; then export KERF_WERROR=ON; fi
build all
tidy() {
  "$tools/python" "$kerf_root/ci/cached_tidy.py" "$tools/clang-tidy" "$kerf_root" "$1" "$kerf_cache/tidy" "${@:2}"
}

if [[ ${1:-} == python* ]]; then
  need_kerf_package
  tidy "$kerf_root/build-wheel" "$kerf_root/python"
else
  tidy "$kerf_build" "$@"
fi
