#!/usr/bin/env bash
# commands.sh KERFC: a planted fault is found, its file replays, and it reduces to a smaller file that replays too.
set -euo pipefail
kerfc=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Runs kerfc with barriers that do nothing, and demands an exit status.
faulty() {
  local wanted=$1 status=0
  shift
  KERF_NVRTC_OPTIONS='-D__syncthreads()=' "$kerfc" "$@" 2>"$work/errors" || status=$?
  ((status == wanted)) || { cat "$work/errors" && echo "kerfc $* gave $status, not $wanted" && exit 1; }
}

faulty 1 fuzz --device emu:tiny --count 50 --out "$work/found"
found=("$work"/found/*.fusion)
faulty 1 fuzz "${found[0]}"
faulty 0 reduce "${found[0]}" --out "$work/small.fusion"
faulty 1 fuzz "$work/small.fusion"
cat "$work/small.fusion"
(($(grep -Evc '^(#|input|output)' "$work/small.fusion") <= 2))
"$kerfc" fuzz "${found[0]}" "$work/small.fusion"

# A stream without an end is refused, as in the other commands.
for command in fuzz reduce; do
  faulty 2 "$command" /dev/zero
  grep -F 'is too large' "$work/errors"
done
