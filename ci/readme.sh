#!/usr/bin/env bash
# Runs the README's examples. The two at its top are whole jobs: ci/test.sh is one, and its end_to_end test the other.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if grep -qsx KERF_WERROR:BOOL=ON build/CMakeCache.txt; then export KERF_WERROR=ON; fi
examples=$(awk '/^```sh/ { inside = ++blocks > 1; next } /^```/ { inside = 0 } inside' README.md)
[[ -n $examples ]]
bash -euxc "$examples" >/dev/null
