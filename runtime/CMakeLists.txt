file(CONFIGURE OUTPUT build_time_nvrtc.cpp CONTENT
     "namespace kerf { extern const char* const kBuildTimeNvrtc = R\"(${KERF_NVRTC_LIBRARY})\"; }\n")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kerf_runtime STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/build_time_nvrtc.cpp")
kerf_expose_headers(kerf_runtime runtime)
target_link_libraries(kerf_runtime
  PUBLIC kerf_schedulers
  PRIVATE cuda_headers nlohmann_json::nlohmann_json PkgConfig::xxhash Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS kerfc/*.cpp)
add_executable(kerfc ${sources})
target_link_libraries(kerfc PRIVATE kerf_runtime CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(kerfc/arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS KERF_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O0)
add_dependencies(kerfc kerf_emulator)
