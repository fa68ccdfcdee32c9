# This folder also builds by itself, against an installed Kerf.
cmake_minimum_required(VERSION 3.22)
project(KerfExamples LANGUAGES CXX)
if(NOT TARGET Kerf::kerf)
  find_package(Kerf REQUIRED)
endif()

add_executable(kerf_example_rms_norm rms_norm.cpp)
target_link_libraries(kerf_example_rms_norm PRIVATE Kerf::kerf)
add_test(NAME example_rms_norm COMMAND kerf_example_rms_norm)
