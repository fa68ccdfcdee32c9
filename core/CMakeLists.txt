add_library(kerf_core STATIC
  axis_order.cpp builder.cpp builder_checks.cpp builder_layout.cpp call.cpp combine.cpp coordinates.cpp
  cuda_emitter.cpp cuda_helpers.cpp cuda_library.cpp dtype.cpp functions.cpp graph.cpp in_place.cpp index.cpp
  kernel.cpp kernel_builder.cpp layers.cpp lexer.cpp loops.cpp lower.cpp names.cpp online.cpp op.cpp parser.cpp
  pass.cpp printer.cpp program.cpp reference.cpp resources.cpp schedule.cpp size.cpp space.cpp sweeps.cpp
  tolerance.cpp vectorize.cpp verify.cpp)
kerf_expose_headers(kerf_core core)
target_link_libraries(kerf_core PUBLIC fmt::fmt)
