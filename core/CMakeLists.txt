# The text of the device headers. The generated file names no folder of the checkout, so ccache serves other checkouts.
file(GLOB device_headers CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */device/*.h)
list(FILTER device_headers EXCLUDE REGEX "^tests/")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_headers})
set(cases "")
foreach(header IN LISTS device_headers)
  file(READ "${header}" text)
  string(APPEND cases "  if (path == \"${header}\") return R\"header(${text})header\";\n")
endforeach()
file(CONFIGURE OUTPUT device_headers.cpp @ONLY CONTENT [[
#include "core/source/helper_library.h"
#include "core/support/error.h"
std::string_view kerf::device_header(std::string_view path) {
@cases@  throw InternalError(fmt::format("there is no header core/{}", path));
}
]])

file(GLOB sources CONFIGURE_DEPENDS */*.cpp cuda/dots/*.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/[^/]*$")
# File by file, not in batches, so that an edit stays cheap to build, also in `kerf compare`.
add_library(kerf_core STATIC ${sources} "${CMAKE_CURRENT_BINARY_DIR}/device_headers.cpp")
kerf_use_precompiled_headers(kerf_core)
kerf_expose_headers(kerf_core core)
target_link_libraries(kerf_core PUBLIC fmt::fmt)

if(NOT SKBUILD)
  add_subdirectory(tests/device)
endif()
