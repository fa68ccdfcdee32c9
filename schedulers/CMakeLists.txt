add_library(kerf_schedulers STATIC
  controls.cpp decisions.cpp dispatch.cpp inner_outer_persistent.cpp inner_persistent.cpp outer_persistent.cpp
  persistent_buffers.cpp pieces.cpp plan.cpp pointwise.cpp reduction.cpp rows.cpp segmenter.cpp stages.cpp traffic.cpp
  transpose.cpp)
kerf_expose_headers(kerf_schedulers schedulers)
target_link_libraries(kerf_schedulers PUBLIC kerf_core)
