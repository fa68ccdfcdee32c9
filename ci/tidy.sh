#!/usr/bin/env bash
# Runs clang-tidy on all code and tests, or on the given files and folders.
set -euo pipefail
# shellcheck source=scripts/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/python_env.sh"

need_packages clang-tidy=clang-tidy python3=python3
# The build makes the compile commands and the generated headers. It keeps the flags that it has.
if grep -qsx KERF_WERROR:BOOL=ON "$kerf_build/CMakeCache.txt"; then export KERF_WERROR=ON; fi
build all
tidy() {
  python3 "$kerf_root/ci/cached_tidy.py" "$(command -v clang-tidy-14 || command -v clang-tidy)" \
    "$kerf_root" "$1" "$kerf_cache/tidy" "${@:2}"
}

# The Python package's module has a build of its own.
if (($# == 0)) || [[ $1 == python* ]]; then
  need_kerf_package
  tidy "$kerf_root/build-wheel" "$kerf_root/python"
fi
[[ ${1:-} == python* ]] || tidy "$kerf_build" "$@"
