file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kerf_fuzz STATIC ${sources})
target_link_libraries(kerf_fuzz PUBLIC kerf_runtime PRIVATE cuda_headers)
