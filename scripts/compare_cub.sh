#!/usr/bin/env bash
# Estimates Kerf's long sorts and scans beside CUB's device-wide ones. Every block of both runs on the emulator, on
# normally distributed floats. A million elements take about ten seconds.
#
# usage: scripts/compare_cub.sh [--device a100|h100|b200] [LENGTH...]
set -euo pipefail
# shellcheck source=scripts/lib/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib/python_env.sh"

device=h100
case ${1:-} in
  -h | --help) sed -n '2,/^set /s/^# \?//p' "$0" && exit ;;
  --device) device=${2:?needs a device} && shift 2 ;;
esac
(($# > 0)) || set -- 65536 1048576 4194304
case $device in
  a100) architecture=80 ;;
  h100) architecture=90 ;;
  b200) architecture=100 ;;
  *) die "the device is a100, h100 or b200, not $device" ;;
esac

build kerf kerfc kerf_emulator kerf_cudart
kerf=$kerf_build/bin/kerf source=$kerf_root/benchmarks/peers/cub.cu cub=$kerf_build/cub_$architecture
[[ $cub -nt $source ]] ||
  "$kerf" run -- nvcc -std=c++20 -O2 -gencode "arch=compute_$architecture,code=compute_$architecture" "$source" -o "$cub"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Of all the command's kernels. CUB also clears memory between them, which is not counted.
microseconds() {
  KERF_EMU_CHECKS=0 "$kerf" run --device "$device" --profile --json "$scratch/profile.json" -- "$@" >"$scratch/log" 2>&1 ||
    die "$* failed: $(cat "$scratch/log")"
  python3 -c 'import json, sys; print(sum(k["time_us"] for k in json.load(sys.stdin)["kernels"]))' <"$scratch/profile.json"
}

declare -A fusions=(
  [sort]='y = sort(x)\noutput y'
  [sort_with_positions]='y = sort(x)\nat = argsort(x)\noutput y, at'
  [cumsum]='y = cumsum(x, 0)\noutput y'
)
printf '%-20s %9s %9s %9s %6s\n' "estimated on $device" length 'Kerf, us' 'CUB, us' ratio
for job in sort sort_with_positions cumsum; do
  printf 'input x: f32[N]\n%b\n' "${fusions[$job]}" >"$scratch/job.fusion"
  for length; do
    own=$(microseconds "$kerf_build/bin/kerfc" run "$scratch/job.fusion" --size "N=$length" --device "emu:$device")
    peer=$(microseconds "$cub" "$job" "$length")
    awk '{ printf "%-20s %9d %9.1f %9.1f %6.2f\n", $1, $2, $3, $4, $3 / $4 }' <<<"$job $length $own $peer"
  done
done
