#include "runtime/host/npy.h"

#include "tests/fixture/fixture.h"

namespace kerf::test {
namespace {

using namespace std::string_literals;

std::string file_with(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::vector<int64_t> integers_in(const std::string& bytes) {
  std::vector<int64_t> integers;
  const HostTensor tensor = parse_npy(bytes, "f");
  integers.reserve(tensor.values.size());
  for (const Element value : tensor.values) integers.push_back(convert(value, tensor.dtype, DType::kI64).integer);
  return integers;
}

TEST(Npy, WhatIsWrittenReadsBack) {
  for (const DType dtype : {DType::kF64, DType::kF32, DType::kF16, DType::kBF16, DType::kI64, DType::kI32, DType::kI16,
                            DType::kI8, DType::kF8E4M3, DType::kF8E5M2}) {
    const std::string bytes = to_npy(
        {dtype, {2}, {convert({.integer = -3}, DType::kI64, dtype), convert({.integer = 96}, DType::kI64, dtype)}});
    EXPECT_EQ(bytes.find('\n') % 64, 63);
    EXPECT_THAT(integers_in(bytes), testing::ElementsAre(-3, 96));
  }
  EXPECT_THAT(parse_npy(to_npy({DType::kBool, {}, {{.integer = 1}}}), "f").shape, testing::IsEmpty());
}

TEST(Npy, FortranOrderAndBigEndian) {
  EXPECT_THAT(integers_in(file_with("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", "\1\4\2\5\3\xff")),
              testing::ElementsAre(1, 2, 3, 4, 5, 255));
  EXPECT_THAT(integers_in(file_with("{'descr': '>i2', 'fortran_order': False, 'shape': (2,), }", "\1\0\xff\xfe"s)),
              testing::ElementsAre(256, -2));
}

TEST(Npy, AHeaderThatLies) {
  const auto error = [](const std::string& bytes) { return error_of([&] { parse_npy(bytes, "x.npy"); }); };
  EXPECT_THAT(error("1,2,3\n4,5,6\n7,8,9"), StartsWith("x.npy is not a valid .npy file"));
  EXPECT_THAT(error(file_with("{'descr': '<f4', 'fortran_order': False, 'shape': (1000000000,)}", "1234")),
              HasSubstr("promises 4000000000 bytes"));
  EXPECT_THAT(error(file_with("{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}", "")),
              HasSubstr("more than 2^56"));
  EXPECT_THAT(error(file_with("{'descr': '<c8', 'fortran_order': False, 'shape': ()}", "12345678")),
              HasSubstr("'<c8'"));
  EXPECT_THAT(error(file_with("{'descr': '<f4', 'fortran_order': False, 'shape': (1", "1234")),
              HasSubstr("not a tuple"));
}

}  // namespace
}  // namespace kerf::test
