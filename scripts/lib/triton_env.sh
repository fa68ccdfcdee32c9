# shellcheck shell=bash
# Prepares a Python in which Triton's kernels run on the emulator.
# shellcheck source=scripts/lib/python_env.sh
source "$(dirname "${BASH_SOURCE[0]}")/python_env.sh"

# Takes a script's arguments. Sets `kerfc` to the one that --kerfc names, or builds one, and sets `python_env`.
need_triton_on_emulator() {
  local word previous='' emulator
  kerfc=''
  for word; do
    [[ $previous != --kerfc ]] || kerfc=$word
    [[ $word != --kerfc=* ]] || kerfc=${word#*=}
    previous=$word
  done
  if [[ -z $kerfc ]]; then
    build kerfc kerf_cudart
    kerfc=$kerf_build/bin/kerfc
  fi
  [[ -f $kerfc && -x $kerfc ]] || die "$kerfc is not a program"
  emulator=$(dirname "$(realpath "$kerfc")")/../lib/emulator
  [[ -e $emulator/libcudart.so.13 ]] || die "there is no emulator with a runtime for CUDA 13 in $emulator"

  need_toolkit
  need_torch
  need_python_headers "$python_env/bin/python"
  # The emulator lies beside kerfc, and must be on the library path before Python starts.
  export LD_LIBRARY_PATH=$emulator${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} LD_PRELOAD=libcudart.so.13
  # Peers are judged by their values. Triton's spare lanes read what an in-place update writes, which counts as a race.
  export KERF_EMU_CHECKS=0
  # One ptxas assembles both sides.
  export TRITON_PTXAS_PATH=$CUDA_HOME/bin/ptxas TRITON_PTXAS_BLACKWELL_PATH=$CUDA_HOME/bin/ptxas
  export TRITON_LIBCUDA_PATH=$emulator TRITON_CACHE_DIR=$kerf_cache/triton TRITON_DEFAULT_FP_FUSION=1
}
