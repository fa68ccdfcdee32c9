// Runs one of CUB's device-wide algorithms once, on normally distributed floats, and checks its values.
//
// usage: cub sort|sort_with_positions|cumsum LENGTH
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <random>
#include <string>
#include <vector>

template <class T>
static T* on_device(const std::vector<T>& values) {
  T* copy = nullptr;
  cudaMalloc(&copy, values.size() * sizeof(T));
  cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string job = argv[1];
  const int length = std::stoi(argv[2]);
  std::vector<float> x(length), y(length);
  std::mt19937 bits;
  std::ranges::generate(x, [&, normal = std::normal_distribution<float>()]() mutable { return normal(bits); });
  // As in Kerf and PyTorch, positions have 64 bits. CUB gets them ready made.
  std::vector<long long> positions(length);
  std::iota(positions.begin(), positions.end(), 0);
  float *from = on_device(x), *to = on_device(y);
  long long *from_positions = on_device(positions), *to_positions = on_device(positions);

  void* workspace = nullptr;
  size_t bytes = 0;
  // The first call only asks for the workspace's size.
  for (int call = 0; call < 2; ++call) {
    if (call > 0) cudaMalloc(&workspace, bytes);
    if (job == "sort") cub::DeviceRadixSort::SortKeys(workspace, bytes, from, to, length);
    if (job == "sort_with_positions")
      cub::DeviceRadixSort::SortPairs(workspace, bytes, from, to, from_positions, to_positions, length);
    if (job == "cumsum") cub::DeviceScan::InclusiveSum(workspace, bytes, from, to, length);
  }
  if (cudaMemcpy(y.data(), to, length * sizeof(float), cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
  const double total = std::accumulate(x.begin(), x.end(), 0.0);
  std::ranges::sort(x);
  if (job == "cumsum" ? std::abs(y.back() - total) < 1e-4 * std::sqrt(length) : x == y) return 0;
  std::fprintf(stderr, "cub: %s gave wrong values\n", job.c_str());
  return 1;
}
