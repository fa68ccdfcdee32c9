// The functions that the numerics tests compare between device and host, as X(name).
#pragma once

// clang-format off
#define UNARY_MATH(X) \
  X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(sqrt) X(cbrt) X(sin) X(cos) X(tan) X(asin) X(acos) \
  X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(erf) X(erfc) X(tgamma) X(floor) X(ceil) X(trunc) \
  X(round) X(rint) X(logb)
#define BINARY_MATH(X) X(pow) X(atan2) X(hypot) X(fmod) X(remainder) X(fmax) X(fmin) X(copysign) X(fdim) X(nextafter)

// The toolkit's headers implement these in software for the host, and as one instruction for the device.
#define NARROWINGS(X) \
  X(__half_as_ushort(__float2half_rn(x))) X(__half_as_ushort(__float2half_rz(x))) \
  X(__half_as_ushort(__float2half_rd(x))) X(__half_as_ushort(__float2half_ru(x))) \
  X(__half_as_ushort(__double2half(x * 1.000000001))) X(__half_as_ushort(__int2half_rz(bits >> 12))) \
  X(__half_as_ushort(__hmul(__float2half(x), __float2half(0.37F)))) \
  X(__bfloat16_as_ushort(__float2bfloat16_rn(x))) X(__bfloat16_as_ushort(__float2bfloat16_rz(x))) \
  X(__bfloat16_as_ushort(__float2bfloat16_rd(x))) X(__bfloat16_as_ushort(__float2bfloat16_ru(x))) \
  X(__bfloat16_as_ushort(__double2bfloat16(x * 1.000000001))) \
  X(__bfloat16_as_ushort(__ll2bfloat16_rn(bits * 1234567891LL))) \
  X(__bfloat16_as_ushort(__hadd(__float2bfloat16(x), __float2bfloat16(0.37F)))) \
  X(__nv_cvt_float_to_fp8(x, __NV_SATFINITE, __NV_E4M3)) X(__nv_cvt_float_to_fp8(x, __NV_SATFINITE, __NV_E5M2)) \
  X(__nv_cvt_fp8_to_halfraw(bits & 0x7e, __NV_E4M3).x) X(__nv_cvt_fp8_to_halfraw(bits & 0xfb, __NV_E5M2).x)
// clang-format on
