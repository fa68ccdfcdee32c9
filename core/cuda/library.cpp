#include "core/cuda/library.h"

#include "core/graph/op.h"

namespace kerf::cuda {

const HelperLibrary& library() {
  static const HelperLibrary kLibrary = [] {
    HelperLibrary library;
    for (const std::string name :
         {"halves", "narrow", "memory", "indices", "floats", "random", "integers", "accumulators", "exchanges", "scans",
          "sorts", "radix_sort", "tile_copies", "tensor_cores", "tile_sums"}) {
      library.add(device_header("cuda/device/" + name + ".h"));
    }
    library.reserve("threadIdx blockIdx blockDim gridDim warpSize NULL assert offsetof va_arg va_copy va_end va_start");
    for (const OpInfo& op : all_ops()) {
      for (const CudaForm& form : {op.cuda.real, op.cuda.integer}) {
        library.reserve(form.function);
        library.reserve(form.formula);
      }
    }
    return library;
  }();
  return kLibrary;
}

bool is_reserved(std::string_view name) { return library().is_reserved(name); }

}  // namespace kerf::cuda
