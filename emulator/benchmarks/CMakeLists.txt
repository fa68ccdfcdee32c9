add_executable(kerf_emulator_bench speed.cpp)
target_link_libraries(kerf_emulator_bench PRIVATE
  kerf_emulator_client benchmark::benchmark_main nlohmann_json::nlohmann_json)
kerf_emulator_kernel(kerf_emulator_bench workloads workloads.cu -arch=compute_80)
