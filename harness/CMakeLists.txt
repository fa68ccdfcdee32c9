pkg_check_modules(libgit2 REQUIRED IMPORTED_TARGET libgit2)
pkg_check_modules(tomlplusplus REQUIRED IMPORTED_TARGET tomlplusplus)

add_library(kerf_harness STATIC
  build_facts.cpp
  commands.cpp
  collect/benchmark_json.cpp
  collect/cache.cpp
  collect/case_filter.cpp
  collect/checkout.cpp
  collect/config.cpp
  collect/folders.cpp
  collect/frameworks.cpp
  collect/program_digest.cpp
  collect/repository.cpp
  collect/revision.cpp
  collect/run.cpp
  collect/run_format.cpp
  collect/sides.cpp
  collect/suite_runner.cpp
  collect/toolchain.cpp
  collect/user_command.cpp
  judge/comparison.cpp
  judge/compilation.cpp
  judge/compile.cpp
  judge/kernel_forms.cpp
  judge/measure.cpp
  judge/nvrtc.cpp
  judge/pairing.cpp
  judge/profiles.cpp
  judge/rerun.cpp
  judge/statistics.cpp
  judge/timings.cpp
  judge/verdict.cpp
  report/changes.cpp
  report/compose.cpp
  report/diffs.cpp
  report/output.cpp
  report/render.cpp
  report/speeds.cpp
  report/summary.cpp
  syntax/cpp_declarators.cpp
  syntax/cpp_outline.cpp
  syntax/normalise.cpp
  syntax/ptx_outline.cpp
  syntax/tokens.cpp
  system/digest.cpp
  system/files.cpp
  system/interrupt.cpp
  system/parallel.cpp
  system/process.cpp
  system/progress.cpp
  system/text.cpp)
kerf_expose_headers(kerf_harness harness)
target_link_libraries(kerf_harness
  PUBLIC fmt::fmt
  PRIVATE cuda_headers nlohmann_json::nlohmann_json PkgConfig::libgit2 PkgConfig::tomlplusplus PkgConfig::xxhash
          Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(build_facts.cpp PROPERTIES COMPILE_DEFINITIONS
  "KERF_VERSION=\"${PROJECT_VERSION}\";KERF_NVRTC_LIBRARY=\"${KERF_NVRTC_LIBRARY}\"")

add_executable(kerf main.cpp)
target_link_libraries(kerf PRIVATE kerf_harness CLI11::CLI11)
# These run once, and optimising their libraries' templates would take a third of the build.
set_source_files_properties(main.cpp collect/config.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_subdirectory(tests)
