#include "runtime/host/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "core/graph/builder.h"
#include "core/graph/call.h"

namespace kerf {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

struct FileType {
  std::string_view code;
  DType dtype;
};

// For writing, the first of each type counts.
constexpr std::array<FileType, 11> kFileTypes = {{
    {"f8", DType::kF64},
    {"f4", DType::kF32},
    {"f2", DType::kF16},
    {"i8", DType::kI64},
    {"i4", DType::kI32},
    {"b1", DType::kBool},
    {"i2", DType::kI16},
    {"i1", DType::kI8},
    {"u4", DType::kI64},
    {"u2", DType::kI32},
    {"u1", DType::kU8},
}};

std::string_view after_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\n"), text.size()));
}

// The header is a Python dict. This gives the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  const size_t colon = at == std::string_view::npos ? at : header.find(':', at);
  if (colon == std::string_view::npos) fail("its header has no '{}'", key);
  return after_spaces(header.substr(colon + 1));
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  if (!text.starts_with('(')) fail("its shape is not a tuple");
  for (text = after_spaces(text.substr(1)); !text.starts_with(')');) {
    if (shape.size() == kMaxRank) fail("it has more than {} axes", kMaxRank);
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0) fail("its shape is not a tuple of extents");
    text.remove_prefix(end - text.data());
    text = text.substr(std::min(text.find_first_not_of("L, "), text.size()));
  }
  return shape;
}

Element decode(const char* from, const FileType& type, int size, bool big_endian) {
  std::array<char, 8> bytes{};
  big_endian ? std::reverse_copy(from, from + size, bytes.begin()) : std::copy(from, from + size, bytes.begin());
  return read_element(bytes.data(), type.dtype);
}

HostTensor parse(std::string_view bytes) {
  if (!bytes.starts_with(kMagic) || bytes.size() < kMagic.size() + 6) fail("it does not start as one");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) fail("its version is {}, and only 1 to 3 are known", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + kMagic.size() + 2, length_bytes);
  bytes.remove_prefix(kMagic.size() + 2 + length_bytes);
  if (length > bytes.size()) fail("it ends inside its header");
  const std::string_view header = bytes.substr(0, length);
  const std::string_view data = bytes.substr(length);

  std::string_view code = value_of(header, "descr");
  code = code.substr(std::min<size_t>(1, code.size()), code.find_first_of("'\"", 1) - 1);
  const bool big_endian = code.starts_with('>');
  const auto* type = std::ranges::find(kFileTypes, code.substr(std::min(code.find_first_not_of("<>|="), code.size())),
                                       &FileType::code);
  if (type == kFileTypes.end())
    fail("its type '{}' is none of bool, int8 to int64, uint8 to uint32 and float16 to float64", code.substr(0, 16));

  HostTensor tensor{type->dtype, parse_shape(value_of(header, "shape"))};
  const int size = type->code[1] - '0';
  const int64_t count = element_count(tensor.shape);
  if (std::ssize(data) != count * size) {
    fail("its header promises {} bytes for shape [{}], and {} follow", count * size, fmt::join(tensor.shape, ", "),
         data.size());
  }
  if (count == 0) return tensor;
  std::vector<int64_t> strides = Layout::dense(tensor.shape).strides;
  if (value_of(header, "fortran_order").starts_with("True")) {
    strides = Layout::dense({tensor.shape.rbegin(), tensor.shape.rend()}).strides;
    std::ranges::reverse(strides);
  }
  tensor.values.reserve(count);
  for_each_position(tensor.shape, [&](const std::vector<int64_t>& at) {
    tensor.values.push_back(decode(data.data() + offset_of(at, strides) * size, *type, size, big_endian));
  });
  return tensor;
}

}  // namespace

HostTensor parse_npy(std::string_view bytes, const std::string& file) {
  try {
    return parse(bytes);
  } catch (const Error& error) {
    fail("{} is not a valid .npy file for Kerf: {}", file, error.what());
  }
}

std::string to_npy(const HostTensor& tensor) {
  const DType dtype = tensor.dtype == DType::kBF16 || is_f8(tensor.dtype) ? DType::kF32 : tensor.dtype;
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  std::ranges::find(kFileTypes, dtype, &FileType::dtype)->code, fmt::join(tensor.shape, ", "),
                  tensor.shape.size() == 1 ? "," : "");
  const size_t before = kMagic.size() + 4;
  header.resize(round_up(std::ssize(header) + before + 1, kHeaderAlignment) - before - 1, ' ');
  header += '\n';
  std::string bytes = std::string(kMagic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
                      static_cast<char>(header.size() / 256) + header;
  size_t at = bytes.size();
  bytes.resize(at + tensor.values.size() * size_of(dtype));
  for (const Element value : tensor.values) write_element(&bytes[std::exchange(at, at + size_of(dtype))], dtype, value);
  return bytes;
}

}  // namespace kerf
