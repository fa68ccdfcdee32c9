# shellcheck shell=bash
# What the gate and the nightly job share. Both work on the repository of the current folder.
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/setup.sh"

# Builds and programs run the code under review, so only the step that posts gets the tokens.
export -n GITHUB_TOKEN GITLAB_TOKEN

# The opening comment of the running script.
show_usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# Enters the top of the repository, and sets `kerf` to the harness: $KERF, or the one that is built here.
start_job() {
  local top
  need_packages git=git
  if [[ -n ${KERF:-} ]]; then
    kerf=$(command -v "$KERF") || die "KERF is $KERF, which is no program"
    kerf=$(realpath "$kerf")
  else
    build kerf kerf_emulator
    kerf=$kerf_build/bin/kerf
  fi
  top=$(git rev-parse --show-toplevel) || die "run this in a git checkout"
  cd "$top" || die "cannot enter $top"
  mkdir -p kerf-out
  [[ -e kerf-out/.gitignore ]] || echo '*' >kerf-out/.gitignore
  worst=0
}

# run_kerf FOLDER TITLE ARGS...: runs `kerf ARGS` with its output in FOLDER, and leaves FOLDER/section.md even if kerf
# stopped before it had a report. Sets `status`, and keeps the highest in `worst`.
run_kerf() {
  local folder=$1 title=$2 subcommand=$3 verdicts=(Passed Failed 'Cannot tell')
  shift 3
  mkdir -p "$folder"
  rm -f "$folder/report.md"
  status=0
  { "$kerf" "$subcommand" -o "$folder" "$@" 2>&1 >&3 | tee "$folder/errors.log" >&2; } 3>&1 || status=$?
  ((status <= 2)) || status=2
  ((status <= worst)) || worst=$status
  {
    printf '**%s.** %s\n\n' "${verdicts[status]}" "$title"
    if [[ -e $folder/report.md ]]; then cat "$folder/report.md"; else tail -n 40 "$folder/errors.log" | sed 's/^/    /'; fi
    echo
  } >"$folder/section.md"
}

# GitHub shows this file on the job's page.
show_on_job_page() { [[ -z ${GITHUB_STEP_SUMMARY:-} ]] || cat "$1" >>"$GITHUB_STEP_SUMMARY"; }
