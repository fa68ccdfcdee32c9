cmake_minimum_required(VERSION 3.22)
project(Kerf VERSION 0.1.0 LANGUAGES CXX)

include(cmake/Settings.cmake)
include(cmake/Batches.cmake)
include(cmake/CudaToolkit.cmake)

add_subdirectory(emulator)
add_subdirectory(core)
add_subdirectory(schedulers)
add_subdirectory(runtime)
add_subdirectory(examples)
add_subdirectory(benchmarks)
add_subdirectory(harness)
add_subdirectory(planted)
add_subdirectory(limits)

include(cmake/CompilerTests.cmake)
include(cmake/Package.cmake)
