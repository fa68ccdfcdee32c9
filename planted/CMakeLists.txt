set(script "${PROJECT_SOURCE_DIR}/scripts/planted_changes.sh")
add_test(NAME planted_changes_apply COMMAND "${script}" --check)

# One that only the counters show, and one that only executing it does. The sides must build with this build's flags
# and toolkit, or ccache cannot serve them.
add_test(NAME planted_changes_caught COMMAND "${script}" tile_padding_removed barrier_dropped)
set_tests_properties(planted_changes_caught PROPERTIES
  ENVIRONMENT "KERF=$<TARGET_FILE:kerf>;PLANTED_OUT=${CMAKE_CURRENT_BINARY_DIR};KERF_WERROR=${KERF_WERROR};CUDA_HOME=${KERF_CUDA_ROOT}"
  SKIP_RETURN_CODE 77 PROCESSORS 2)
