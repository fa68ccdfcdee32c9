# shellcheck shell=bash
# What the other scripts share: finding what a build needs, and installing what is missing. When all is there, it
# costs a few file tests and a question to the driver.

kerf_root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
kerf_build=$kerf_root/build
# The rule of base/cache_folder.h.
kerf_cache=${KERF_CACHE:-${XDG_CACHE_HOME:-${HOME:?set KERF_CACHE, XDG_CACHE_HOME or HOME}/.cache}/kerf}

say() { printf 'kerf: %s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 2
}

# Whoever can write to the cache can run code as its readers.
make_cache() { (umask 077 && mkdir -p "$kerf_cache") || die "cannot make the cache $kerf_cache"; }

# A probe is a program, or a header after `<`.
is_present() {
  local folder
  if [[ $1 != '<'* ]]; then
    command -v "$1" >/dev/null
    return
  fi
  for folder in /usr/include /usr/local/include; do
    [[ -e $folder/${1#<} ]] && return 0
  done
  return 1
}

# Scripts may run side by side, and apt-get gives up if another is at work.
in_turn() { flock --close "$kerf_root/scripts" "$@"; }

install_packages() {
  local as_root=()
  if ! command -v apt-get >/dev/null; then
    say "did not find $*, and there is no apt-get to install them with; trying without"
    return
  fi
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "these packages are missing, and there is no sudo. As root: apt-get install $*"
    as_root=(sudo)
  fi
  say "installing the missing packages: $*"
  in_turn "${as_root[@]}" apt-get update -qq >&2 || say "could not update the package lists; trying with the old ones"
  # A listed package that is already there stays as it is: new system headers would make ccache cold.
  in_turn "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    --no-upgrade "$@" >&2 || die "could not install $*"
}

# Each argument is PACKAGE=PROBE.
need_packages() {
  local entry missing=()
  for entry; do
    is_present "${entry#*=}" || missing+=("${entry%%=*}")
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

is_toolkit() {
  local headers
  for headers in "$1"/include "$1"/targets/*/include; do
    [[ -x $1/bin/ptxas && -x $1/bin/nvcc && -e $headers/nvrtc.h && -e $headers/cuda.h && -d $headers/nvtx3 ]] &&
      return 0
  done
  return 1
}

# pip_install FOLDER WHEEL...
pip_install() {
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip ca-certificates
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-deps --only-binary :all: --target "$@" >&2
}

# install_from_wheel WHEEL FOLDER PREFIX: the wheel's FOLDER becomes PREFIX, whole or not at all.
install_from_wheel() {
  local draft status=0
  make_cache
  draft=$(mktemp -d "$3.XXXXXX")
  if pip_install "$draft" "$1"; then
    [[ -e $3 ]] || mv -T "$draft/$2" "$3" || status=1
  else
    status=1
  fi
  rm -rf "$draft"
  return "$status"
}

# NVIDIA's wheels unpack into one folder that is laid out like a toolkit.
install_toolkit() {
  local prefix=$1 draft
  local wheels=(nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-nvtx==13.0.85)
  say "found no CUDA Toolkit with NVRTC, NVTX, nvcc and ptxas; installing these parts of it in $prefix"
  make_cache
  draft=$(mktemp -d "$prefix.XXXXXX")
  if ! pip_install "$draft" "${wheels[@]}"; then
    rm -rf "$draft"
    die "could not install ${wheels[*]}. Install a CUDA Toolkit, and set CUDA_HOME"
  fi
  ln -s lib "$draft/nvidia/cu13/lib64"
  # It appears in one step, so an interrupted download is never taken for a toolkit.
  is_toolkit "$prefix" || { rm -rf "$prefix" && mv -T "$draft/nvidia/cu13" "$prefix"; }
  rm -rf "$draft"
}

need_toolkit() {
  local folder on_path private=$kerf_cache/cuda-13.0
  on_path=$(command -v ptxas || true)
  for folder in "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${on_path%/bin/ptxas}" /usr/local/cuda "$private"; do
    if [[ -n $folder ]] && is_toolkit "$folder"; then
      export CUDA_HOME=$folder
      return
    fi
  done
  install_toolkit "$private"
  export CUDA_HOME=$private
}

# A test holds the emulator's reading of machine code against nvdisasm. No estimate needs it.
need_nvdisasm() {
  local prefix=$kerf_cache/nvdisasm wheel=nvidia-cuda-nvdisasm==13.2.86
  [[ ! -x $CUDA_HOME/bin/nvdisasm && ! -x $prefix/nvdisasm ]] && ! is_present nvdisasm || return 0
  say "installing $wheel in $prefix"
  install_from_wheel "$wheel" nvidia/cu13/bin "$prefix" ||
    say "could not install it, so the test of machine code will be skipped"
}

# The emulator's runtime for programs of CUDA 12 is built from these headers.
need_older_runtime() {
  local prefix=$kerf_cache/cudart-12 wheel=nvidia-cuda-runtime-cu12==12.9.79
  [[ -e $prefix ]] || install_from_wheel "$wheel" nvidia/cuda_runtime "$prefix" ||
    say "could not install $wheel, so programs of CUDA 12 will not run on the emulator"
}

# Prints the driver's version of CUDA, such as 12.4, or nothing if there is no driver. nvidia-smi can take seconds.
driver_version() {
  if command -v python3 >/dev/null; then
    python3 -I -S -c 'import ctypes
version = ctypes.c_int()
if ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value > 0:
    print(f"{version.value // 1000}.{version.value % 1000 // 10}")' 2>/dev/null && return
  fi
  nvidia-smi 2>/dev/null | sed -n 's/.*CUDA Version: *\([0-9]*\.[0-9]*\).*/\1/p' || true
}

# A driver of CUDA 12 loads no kernel of NVRTC 13. Sets `nvrtc_for_driver` to an NVRTC of the driver's own version if
# the toolkit's will not do. The rest of the toolkit serves only the build and the emulator, and CUDA 12 has no wheel
# with nvcc.
need_nvrtc_for_driver() {
  local driver library prefix wheel
  nvrtc_for_driver=''
  driver=$(driver_version)
  [[ -n $driver ]] || return 0
  ((${driver%.*} >= 12)) || say "the driver is for CUDA $driver, and Kerf needs 12.0 or later to use the GPU"
  ((${driver%.*} == 12)) || return 0
  for library in "$CUDA_HOME"/{lib64,lib,targets/*/lib}/libnvrtc.so.12; do
    [[ ! -e $library ]] || return 0
  done
  prefix=$kerf_cache/nvrtc-$driver
  if [[ ! -e $prefix ]]; then
    wheel="nvidia-cuda-nvrtc-cu12<12.$((${driver#*.} + 1))"
    say "the driver is for CUDA $driver, and the toolkit is newer; installing $wheel in $prefix"
    install_from_wheel "$wheel" nvidia/cuda_nvrtc "$prefix" ||
      say "could not install it. To use the GPU, set KERF_NVRTC to a libnvrtc.so.12"
  fi
  [[ ! -e $prefix ]] || nvrtc_for_driver=$prefix/lib/libnvrtc.so.12
}

set_up() {
  need_packages g++=g++ cmake=cmake ninja-build=ninja ccache=ccache pkg-config=pkg-config git=git \
    'libgit2-dev=<git2.h' 'zlib1g-dev=<zlib.h' 'libfmt-dev=<fmt/core.h' 'libcli11-dev=<CLI/CLI.hpp' \
    'nlohmann-json3-dev=<nlohmann/json.hpp' 'libtomlplusplus-dev=<toml++/toml.h' 'libxxhash-dev=<xxhash.h' \
    'libboost-dev=<boost/graph/adjacency_list.hpp' 'libdlpack-dev=<dlpack/dlpack.h' \
    'libzstd-dev=<zstd.h' 'liblz4-dev=<lz4.h' \
    'libgtest-dev=<gtest/gtest.h' 'libgmock-dev=<gmock/gmock.h' 'libbenchmark-dev=<benchmark/benchmark.h'
  need_toolkit
  need_older_runtime
  need_nvrtc_for_driver
}

# Builds the given targets, or all. KERF_WERROR comes from the environment, because the two builds of a comparison
# inherit that, and so get the flags that ccache knows.
build() {
  local werror=${KERF_WERROR:-OFF} settings=$kerf_build/CMakeCache.txt options=()
  set_up
  [[ $# != 0 && " $* " != *" kerf_emulator_tests "* ]] || need_nvdisasm
  [[ -e $settings ]] || options+=(-G Ninja)
  if [[ ! -e $kerf_build/CTestTestfile.cmake ]] || ! grep -qsx "KERF_WERROR:BOOL=$werror" "$settings" ||
    ! grep -qsxF "KERF_NVRTC_FOR_DRIVER:STRING=$nvrtc_for_driver" "$settings"; then
    cmake -S "$kerf_root" -B "$kerf_build" --log-level=WARNING "-DKERF_WERROR=$werror" \
      "-DKERF_NVRTC_FOR_DRIVER=$nvrtc_for_driver" "${options[@]}" >&2 ||
      die "CMake could not configure $kerf_build"
  fi
  # Two builds at once would damage Ninja's log.
  flock --close "$kerf_build" cmake --build "$kerf_build" ${1:+--target "$@"} >&2 || die "the build failed"
}

# Fills the array `files` with the checkout's files that match a pattern, tracked or new.
list_files() {
  local file
  files=()
  while IFS= read -r -d '' file; do
    [[ ! -e $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "$@")
  ((${#files[@]} > 0)) || die "git lists no file like $*"
}
