// Puts tensor maps in the place of some of a launch's addresses, for as long as it lives. It allocates nothing.
#pragma once

#include "core/loops/loops.h"
#include "runtime/device/driver.h"

namespace kerf {

class TensorMaps {
 public:
  TensorMaps(const Driver& driver, const std::vector<loops::TensorMap>& maps, void** arguments);
  TensorMaps(const TensorMaps&) = delete;
  TensorMaps& operator=(const TensorMaps&) = delete;
  ~TensorMaps();

 private:
  std::array<CUtensorMap, loops::kMaxTensorMaps> encoded_;
  std::array<void*, loops::kMaxTensorMaps> addresses_;
  const std::vector<loops::TensorMap>& maps_;
  void** arguments_;
};

}  // namespace kerf
