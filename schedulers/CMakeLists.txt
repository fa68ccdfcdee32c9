find_package(Boost REQUIRED CONFIG)

file(GLOB sources CONFIGURE_DEPENDS *.cpp cuda/*.cpp cpu/*.cpp scatter/*.cpp segment/*.cpp recompute/*.cpp migration/*.cpp)
# File by file, not in batches, so that an edit stays cheap to build, also in `kerf compare`.
add_library(kerf_schedulers STATIC ${sources})
kerf_use_precompiled_headers(kerf_schedulers)
kerf_expose_headers(kerf_schedulers schedulers)
target_link_libraries(kerf_schedulers PUBLIC kerf_core PRIVATE Boost::headers)
