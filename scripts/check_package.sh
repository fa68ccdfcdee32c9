#!/usr/bin/env bash
# check_package.sh BUILD: packs a finished build, unpacks it elsewhere, and uses each part of it there.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
build=$(realpath "${1:?usage: check_package.sh BUILD}")
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT
cd "$top"
unset KERF_EMULATOR KERF_DEVICE
export KERF_CACHE=$top/cache

cpack --config "$build/CPackConfig.cmake" -B packed >/dev/null
prefix="$top/a prefix"
mkdir "$prefix"
tar -xzf packed/kerf-*.tar.gz -C "$prefix" --strip-components=1
export PATH=$prefix/bin:$PATH

mkdir project
cd project
printf 'input x: f32[M, N]\ny = softmax(x, 1)\noutput y\n' >model.fusion
for device in cpu emu:h100 "emu:$prefix/share/kerf/devices/tiny.toml"; do
  kerfc run model.fusion --size M=8,N=100 --device "$device" --check
done

# A project that only has fusion files, guarded by the installed harness.
cat >kerf.toml <<'END'
devices = ["emu:h100"]

[[suite]]
name = "model"
kind = "command"
command = 'kerfc run model.fusion --size M=8,N=100 --device "$KERF_DEVICE"'
END
git init --quiet --initial-branch=main
git add .
git -c user.name=Kerf -c user.email=kerf@example.com commit --quiet --message 'Add a model'
sed -i 's/softmax(x/softmax(2 * x/' model.fusion
status=0
kerf compare --quiet || status=$?
((status == 1))
grep -q '"status":"changed"' kerf-out/summary.json

cmake -S "$root/examples" -B "$top/example" --log-level=WARNING "-DCMAKE_PREFIX_PATH=$prefix" >/dev/null
cmake --build "$top/example" >/dev/null
"$top/example/kerf_example_rms_norm"
