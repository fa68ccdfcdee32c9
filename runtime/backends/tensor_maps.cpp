#include "runtime/backends/tensor_maps.h"

#include <algorithm>

namespace kerf {
namespace {

// A copy moves bits, and wgmma takes only bytes and halves, always swizzled.
CUtensorMapDataType type_of_size(int bytes) {
  return bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
}

CUtensorMapSwizzle swizzle_of(int bytes) {
  return bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                       : CU_TENSOR_MAP_SWIZZLE_32B;
}

CUresult encode(const Driver& driver, const loops::TensorMap& map, char* address, CUtensorMap& encoded) {
  std::array<cuuint64_t, loops::kMaxTensorMapRank> extents{}, strides{};
  std::array<cuuint32_t, loops::kMaxTensorMapRank> tile{}, steps{};
  std::ranges::copy(map.extents, extents.begin());
  std::ranges::transform(map.strides, strides.begin(), [&](int64_t stride) { return stride * map.element_bytes; });
  std::ranges::copy(map.tile, tile.begin());
  steps.fill(1);
  return driver.cuTensorMapEncodeTiled(
      &encoded, type_of_size(map.element_bytes), map.extents.size(), address + map.offset * map.element_bytes,
      extents.data(), &strides[1], tile.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(map.swizzle),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

}  // namespace

TensorMaps::TensorMaps(const Driver& driver, const std::vector<loops::TensorMap>& maps, void** arguments)
    : maps_(maps), arguments_(arguments) {
  for (size_t at = 0; at < maps.size(); ++at) {
    addresses_[at] = arguments[maps[at].argument];
    driver.check(encode(driver, maps[at], *static_cast<char**>(addresses_[at]), encoded_[at]), "make a tensor map");
  }
  for (size_t at = 0; at < maps.size(); ++at) arguments[maps[at].argument] = &encoded_[at];
}

TensorMaps::~TensorMaps() {
  for (size_t at = 0; at < maps_.size(); ++at) arguments_[maps_[at].argument] = addresses_[at];
}

}  // namespace kerf
