#!/usr/bin/env bash
# Runs the test of one fusion on many threads under ThreadSanitizer. It builds what that needs in build/tsan/.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

set_up
folder=$kerf_build/tsan
# No optimisation: it would triple the build, and the test takes seconds either way.
cmake -S "$kerf_root" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
  '-DCMAKE_CXX_FLAGS=-fsanitize=thread -g1' >&2 || die "CMake could not configure $folder"
cmake --build "$folder" --target kerf_thread_tests >&2 || die "the build failed"
# Older sanitizers cannot start in the address space that newer kernels randomise, where that may be turned off.
fixed=(setarch -R)
"${fixed[@]}" true 2>/dev/null || fixed=()
TSAN_OPTIONS="halt_on_error=1 ${TSAN_OPTIONS:-}" exec "${fixed[@]}" "$folder/bin/kerf_thread_tests" "$@"
