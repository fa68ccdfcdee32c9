#include "runtime/capture/rehearsal.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kerf {
namespace {

using ArgumentKind = loops::Argument::Kind;
using ArgumentWords = decltype(loops::Argument::constant);

// So that an address past the end of one memory is not taken for the next.
constexpr int64_t kRehearsalGap = int64_t{1} << 40;

// A size has one or two words, and a divisor three.
std::string constant_text(const ArgumentWords& words) {
  if (words[2] != 0) return fmt::format("{}, {}, {}", words[0], words[1], words[2]);
  return fmt::to_string(static_cast<int64_t>(uint64_t{words[1]} << 32 | words[0]));
}

// What the kernel may touch of the memory that it is given.
Passed claim_of(const loops::Argument& argument, const PlannedLaunch& planned, const Plan& plan) {
  if (argument.kind == ArgumentKind::kFault) return {.role = "fault", .bytes = sizeof(NodeId), .is_written = true};
  if (const bool counts = argument.kind == ArgumentKind::kCounters;
      counts || argument.kind == ArgumentKind::kWorkspace) {
    int64_t end = counts ? planned.launch.counters * int64_t{sizeof(uint32_t)} : planned.launch.workspace_bytes;
    for (const loops::Argument& other : planned.source.arguments) {
      if (other.kind == argument.kind && other.offset > argument.offset) end = std::min(end, other.offset);
    }
    return {.role = counts ? "counters" : "workspace", .bytes = end - argument.offset, .is_written = true};
  }
  const Buffer& buffer = argument.buffer;
  const auto stores_to_it = [&](int at) {
    const Kernel& kernel = plan.kernels[at].scheduled.kernel;
    return std::ranges::any_of(kernel.stores,
                               [&](const Store& store) { return kernel.buffers[store.buffer].is(buffer); });
  };
  constexpr std::array<std::string_view, 3> kRoles = {"input", "output", "intermediate"};
  return {.role = kRoles.at(static_cast<size_t>(buffer.role)),
          .bytes = buffer.span_bytes(),
          .is_written = std::ranges::any_of(planned.kernels, stores_to_it)};
}

}  // namespace

class RehearsalDevice::StandIn : public DeviceKernel {
 public:
  StandIn(const RehearsalDevice& device, const PlannedLaunch& kernel) : device_(device), kernel_(kernel) {}

  void launch(const loops::Launch& launch, void** arguments, const Queue&) const override {
    std::vector<ArgumentWords> values(kernel_.source.arguments.size());
    for (size_t at = 0; at < values.size(); ++at)
      std::memcpy(&values[at], arguments[at], kernel_.source.arguments[at].bytes);
    device_.noted_.push_back({&kernel_, launch, std::move(values), std::exchange(device_.clears_, {})});
  }

 private:
  const RehearsalDevice& device_;
  const PlannedLaunch& kernel_;
};

std::shared_ptr<const DeviceKernel> RehearsalDevice::stand_in(const PlannedLaunch& kernel) const {
  return std::make_shared<StandIn>(*this, kernel);
}

std::vector<RehearsedLaunch> RehearsalDevice::launches(const Plan& plan, std::span<const DevicePointer> bases) const {
  const Program& program = plan.program;
  std::map<DevicePointer, size_t> positions;
  for (size_t at = 0; at < bases.size(); ++at) positions.emplace(bases[at], at);
  // Memory is named by its position, since the user's names are free to change.
  const auto locate = [&](Passed range, DevicePointer address) {
    const auto after = sizes_.upper_bound(address);
    const auto position = after == sizes_.begin() ? positions.end() : positions.find(std::prev(after)->first);
    if (position == positions.end()) return Passed{.role = range.role, .value = "nowhere"};
    const size_t at = position->second;
    range.value = at < program.inputs.size() ? fmt::format("input {}", at)
                  : at + 1 < bases.size()    ? fmt::format("output {}", at - program.inputs.size())
                                             : "arena";
    range.offset = static_cast<int64_t>(address - position->first);
    range.bytes = std::min(range.bytes, std::prev(after)->second - range.offset);
    return range;
  };
  const auto decode = [&](const loops::Argument& argument, const ArgumentWords& words, const PlannedLaunch& kernel) {
    if (argument.kind == ArgumentKind::kConstant) return Passed{.value = constant_text(words)};
    if (argument.kind == ArgumentKind::kNumber)
      return Passed{.value = to_string(read_element(words.data(), argument.dtype), argument.dtype)};
    return locate(claim_of(argument, kernel, plan), DevicePointer{words[1]} << 32 | words[0]);
  };

  std::vector<RehearsedLaunch> launches;
  for (const Noted& noted : noted_) {
    RehearsedLaunch& launch = launches.emplace_back(RehearsedLaunch{noted.shape});
    for (const loops::Argument& argument : noted.kernel->source.arguments) {
      launch.arguments.push_back(decode(argument, noted.arguments[launch.arguments.size()], *noted.kernel));
      launch.arguments.back().name = argument.name;
    }
    // No source shows these, and a wrong one is a wrong result.
    for (const loops::TensorMap& map : noted.shape.maps) {
      const std::string shape = fmt::format("[{}] by [{}] from {}, in tiles [{}] of {} bytes an element, swizzle {}",
                                            fmt::join(map.extents, ", "), fmt::join(map.strides, ", "), map.offset,
                                            fmt::join(map.tile, ", "), map.element_bytes, map.swizzle);
      launch.arguments.push_back({.name = launch.arguments[map.argument].name + " shape", .value = shape});
    }
    for (const auto& [address, bytes] : noted.clears)
      launch.clears.push_back(locate({.role = "state", .bytes = bytes, .is_written = true}, address));
  }
  return launches;
}

DevicePointer RehearsalDevice::allocate(int64_t bytes, std::string_view) const {
  const DevicePointer end = sizes_.empty() ? 0 : sizes_.rbegin()->first + sizes_.rbegin()->second;
  return sizes_.emplace((end / kRehearsalGap + 2) * kRehearsalGap, bytes).first->first;
}

void RehearsalDevice::read(DevicePointer, std::span<char> bytes, const Queue&) const { std::ranges::fill(bytes, 0); }

void RehearsalDevice::clear(DevicePointer address, int64_t bytes, const Queue&) const {
  clears_.emplace_back(address, bytes);
}

std::unique_ptr<DeviceKernel> RehearsalDevice::load(const std::string& name, const std::string&) const {
  fail("a rehearsal compiles nothing, but was given {}", name);
}

}  // namespace kerf
