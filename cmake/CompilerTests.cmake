# kerf_tests: the tests of core, schedulers, runtime and benchmarks in one program, so that one filter reaches them all.

file(GLOB compiler_tests CONFIGURE_DEPENDS
     core/tests/*.cpp schedulers/tests/*.cpp runtime/tests/*.cpp benchmarks/tests/*.cpp)
add_executable(kerf_tests ${compiler_tests})
target_link_libraries(kerf_tests PRIVATE kerf_workloads cuda_headers nlohmann_json::nlohmann_json GTest::gmock)
kerf_test_options(kerf_tests)
add_dependencies(kerf_tests kerf_emulator kerfc)

# `tiny` takes the paths that only a device of few multiprocessors does. The harness covers the other devices.
foreach(device h100 tiny)
  add_test(NAME compiler_${device} COMMAND kerf_tests --gtest_brief=1)
  set_tests_properties(compiler_${device} PROPERTIES ENVIRONMENT KERF_DEVICE=emu:${device})
endforeach()
