file(GLOB sources CONFIGURE_DEPENDS *.cpp cpu/*.cpp gradients/*.cpp)
add_library(kerf_core STATIC ${sources})
kerf_expose_headers(kerf_core core)
target_link_libraries(kerf_core PUBLIC fmt::fmt)
