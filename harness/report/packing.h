#pragma once

#include <functional>
#include <string>

namespace kerf::harness {

// A JSON list that a browser can open without parsing its items: {"per_chunk": N, "chunks": [...]}. A chunk is an array
// of items, or that array deflated and in base 64. `make_item` gives JSON, on any thread. Once the list has
// `budget` bytes it ends, and later items are never made.
std::string pack_items(size_t count, const std::function<std::string(size_t)>& make_item, size_t budget);

}  // namespace kerf::harness
