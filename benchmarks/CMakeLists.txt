file(CONFIGURE OUTPUT source_folder.cpp CONTENT
     "namespace kerf { extern const char* const kSourceFolder = R\"(${PROJECT_SOURCE_DIR})\"; }\n")

add_library(kerf_workloads STATIC workloads.cpp "${CMAKE_CURRENT_BINARY_DIR}/source_folder.cpp")
kerf_use_precompiled_headers(kerf_workloads)
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/source_folder.cpp" PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
kerf_expose_headers(kerf_workloads benchmarks)
target_link_libraries(kerf_workloads PUBLIC kerf_check)

add_executable(kerf_bench call_benchmarks.cpp host_benchmarks.cpp kernel_benchmarks.cpp main.cpp registry.cpp requests.cpp
               training_benchmarks.cpp)
target_link_libraries(kerf_bench PRIVATE kerf_workloads kerf_api benchmark::benchmark nlohmann_json::nlohmann_json)
kerf_use_precompiled_headers(kerf_bench)
kerf_compile_in_batches(kerf_bench)
add_dependencies(kerf_bench kerf_emulator)

add_test(NAME calibration_scores COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/tests/scores_test.py")
add_test(NAME survey COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/tests/survey_test.py" $<TARGET_FILE:kerfc>)

# No case beats the peak, which is 5,120 bits at twice 2,619 MHz, or moves less than it must. The sample takes every
# family in turn. It leaves out the cases in bf16, as they have the schedules of their twins in f16.
add_test(NAME possible_estimates
         COMMAND python3 -B "${PROJECT_SOURCE_DIR}/scripts/survey_suite.py" --kerfc $<TARGET_FILE:kerfc> --jobs 1
                 --device emu:h100 --peak 3352 --filter "^[a-z_0-9]*/f[0-9]" --sample 200)

# For scripts/compare_cpu.sh.
find_package(OpenMP)
if(OpenMP_CXX_FOUND)
  add_library(kerf_bridge MODULE peers/bridge.cpp)
  target_link_libraries(kerf_bridge PRIVATE kerf_api OpenMP::OpenMP_CXX)
  set_target_properties(kerf_bridge PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
endif()
