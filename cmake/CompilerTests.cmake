# kerf_tests: the tests of core, schedulers, runtime and benchmarks in one program, so that one filter reaches them all.

file(GLOB compiler_tests CONFIGURE_DEPENDS
     core/tests/*.cpp schedulers/tests/*.cpp runtime/tests/*.cpp benchmarks/tests/*.cpp tests/fixture/*.cpp)
add_executable(kerf_tests ${compiler_tests})
target_link_libraries(kerf_tests PRIVATE kerf_workloads kerf_api cuda_headers nlohmann_json::nlohmann_json GTest::gmock)
target_include_directories(kerf_tests PRIVATE .)
kerf_test_options(kerf_tests)
kerf_compile_in_batches(kerf_tests)
add_dependencies(kerf_tests kerf_emulator kerfc)

# `tiny` takes the paths that only a device of few multiprocessors does. The harness covers the other devices.
foreach(device h100 tiny)
  add_test(NAME compiler_${device} COMMAND kerf_tests --gtest_brief=1)
  set_tests_properties(compiler_${device} PROPERTIES ENVIRONMENT KERF_DEVICE=emu:${device})
endforeach()
# They share most of their kernels. Side by side, both would compile each.
set_tests_properties(compiler_tiny PROPERTIES DEPENDS compiler_h100)
# The schedulers that depend on the size of shared memory, where it is under half of the others'.
add_test(NAME compiler_l40s COMMAND kerf_tests --gtest_brief=1 --gtest_filter=*Persistent*:Transpose.*:Narrow.Eight*)
set_tests_properties(compiler_l40s PROPERTIES ENVIRONMENT KERF_DEVICE=emu:l40s)
# It has no instruction for 8-bit floats.
add_test(NAME compiler_a100 COMMAND kerf_tests --gtest_brief=1 --gtest_filter=Narrow.Eight*:Narrow.ACopy*:Matmul.EveryType*:Attention.AnyExtents)
set_tests_properties(compiler_a100 PROPERTIES ENVIRONMENT KERF_DEVICE=emu:a100)

add_test(NAME compiler_cpu COMMAND kerf_tests --gtest_brief=1)
set_tests_properties(compiler_cpu PROPERTIES ENVIRONMENT KERF_DEVICE=cpu)
# The portable form, and at the width of AVX-512, which few hosts can run.
add_test(NAME compiler_portable COMMAND kerf_tests --gtest_brief=1 --gtest_filter=Ops.*:Narrow.*:CaseFile.*)
set_tests_properties(compiler_portable PROPERTIES ENVIRONMENT KERF_DEVICE=cpu:portable)
add_test(NAME compiler_16_lanes COMMAND kerf_tests --gtest_brief=1 --gtest_filter=Ops.EveryCast:Narrow.Eight*:Ops.Rand*:Workloads.*layer_norm*_bf16:Workloads.*transpose_bf16)
set_tests_properties(compiler_16_lanes PROPERTIES
  ENVIRONMENT "KERF_DEVICE=cpu:portable;KERF_SET=vector_width=16;${kerf_quick_kernels}")

# General kernels and the interpreter meet the tests that check values and nothing else.
add_test(NAME general_cpu COMMAND kerf_tests --gtest_brief=1 --gtest_filter=CaseFile.*:Values.ABad*)
add_test(NAME general_tiny COMMAND kerf_tests --gtest_brief=1 --gtest_filter=CaseFile.*:Values.ABad*)
add_test(NAME interpreter COMMAND kerf_tests --gtest_brief=1 --gtest_filter=Ops.*:Narrow.*:Values.TheRef*:Values.ABad*:CaseFile.*:Workloads.*_bf16)
set_tests_properties(general_cpu PROPERTIES ENVIRONMENT "KERF_DEVICE=cpu;KERF_MAX_VARIANTS=0")
set_tests_properties(general_tiny PROPERTIES ENVIRONMENT "KERF_DEVICE=emu:tiny;KERF_MAX_VARIANTS=0")
set_tests_properties(interpreter PROPERTIES ENVIRONMENT "KERF_DEVICE=cpu;KERF_CXX=no-such-compiler")

# For scripts/check_threads.sh. The files that hold shared state or write outputs are compiled again, and take the place
# of the library's. The compiler's stages are pure, so they are linked as they are.
set(watched tests/threads_test api/kerf api/device_copies backends/cpu_device backends/open call/call_memory call/compiled_fusion
    call/executor call/faults call/frame call/guard call/strided_copy compile/disk_cache compile/host_compiler
    device/device interpreter/kernel routine/routine ../core/graph/dtype)
list(TRANSFORM watched REPLACE "(.+)" "runtime/\\1.cpp")
add_executable(kerf_thread_tests EXCLUDE_FROM_ALL ${watched})
target_include_directories(kerf_thread_tests PRIVATE include)
target_link_libraries(kerf_thread_tests PRIVATE kerf_runtime cuda_headers GTest::gtest_main)
target_compile_options(kerf_thread_tests PRIVATE -fsanitize=thread -g1 -O0)
# The libraries' batches bring those files a second time, and the linker keeps the first.
target_link_options(kerf_thread_tests PRIVATE -fsanitize=thread LINKER:--allow-multiple-definition)
kerf_compile_in_batches(kerf_thread_tests)
set_target_properties(kerf_thread_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
