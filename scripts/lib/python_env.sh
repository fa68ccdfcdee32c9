# shellcheck shell=bash
# Finds Python, and makes private environments for the scripts that need packages.
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# Sets `python` to the interpreter: $PYTHON, or python3.
need_python() {
  python=${PYTHON:-python3}
  [[ -n ${PYTHON:-} ]] || need_packages python3=python3
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    die "$python is not Python 3.10 or later; PYTHON names another interpreter"
}

# need_python_env NAME PACKAGE... sets `python_env` to the folder of an environment that has the packages.
need_python_env() {
  python_env=${KERF_PYTHON_ENVS:-$kerf_cache/python}/$1
  shift
  # The list is written last, so an interrupted install is done again.
  [[ -x $python_env/bin/python && $(cat "$python_env/installed" 2>/dev/null) == "$*" ]] && return
  say "installing $* in $python_env"
  make_cache
  need_python
  "$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
  "$python" -m venv "$python_env" || die "could not make a Python environment in $python_env"
  "$python_env/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@" >&2 ||
    die "could not install $*"
  echo "$*" >"$python_env/installed"
}

need_triton() { need_python_env triton triton==3.9.0 cuda-bindings==13.5.1 'numpy>=2,<3'; }

# PyTorch with the libraries of the models, and what builds and checks the Python package.
need_torch() {
  need_python_env torch torch==2.16.0 torchvision==0.29.2 transformers==5.27.1 'numpy>=2,<3' pytest==9.2.0 mypy==2.4.1 \
    nanobind==3.1.0 scikit-build-core==1.2.1 expecttest==0.3.0
}

# The same, with this checkout's Python package, whose Python files take effect as they are edited.
need_kerf_package() {
  set_up
  need_torch
  need_python_headers "$python_env/bin/python"
  "$python_env/bin/python" -m pip install --quiet --disable-pip-version-check --no-build-isolation --no-deps \
    --editable "$kerf_root" >&2 || die "could not build the Python package"
}

need_python_headers() {
  [[ -e $("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] || install_packages python3-dev
}

prepare_cpu_timing() {
  # Page faults on fresh outputs would slow PyTorch several times over, so malloc keeps its memory, in huge pages.
  export MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=68719476736 GLIBC_TUNABLES=glibc.malloc.hugetlb=1
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$(nproc)} OMP_PROC_BIND=${OMP_PROC_BIND:-true}
  make_cache
  export PYTHONPATH=$kerf_root/benchmarks TORCHINDUCTOR_CACHE_DIR=$kerf_cache/inductor
}
