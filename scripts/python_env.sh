# shellcheck shell=bash
# Private Python environments under the cache, for the scripts that need packages.
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

# need_python_env NAME PACKAGE... sets `python_env` to the folder of an environment that has the packages.
need_python_env() {
  python_env=$kerf_cache/python/$1
  shift
  # The list is written last, so an interrupted install is done again.
  [[ -x $python_env/bin/python && $(cat "$python_env/installed" 2>/dev/null) == "$*" ]] && return
  say "installing $* in $python_env"
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
  python3 -m venv "$python_env" || die "could not make a Python environment in $python_env"
  "$python_env/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2 || die "could not install $*"
  echo "$*" >"$python_env/installed"
}
