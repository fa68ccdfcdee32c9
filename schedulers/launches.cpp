#include "schedulers/launches.h"

#include <algorithm>
#include <set>

#include "core/backend/backend.h"
#include "core/cuda/shared_launch.h"
#include "core/kernel/builder.h"
#include "schedulers/traffic.h"

namespace kerf {
namespace {

// A launch is about 1% of this. More would gain nothing, and keep more intermediate tensors alive at once.
constexpr double kMostSharedBytes = 80 * kBytesOfALaunch;
// Their ports to L2 move a launch's worth of bytes in about two launches' time.
constexpr int kMultiprocessorsOfAPart = 16;
// So many have more to gain from sharing than to lose if they turn out to depend on each other.
constexpr size_t kManyKernels = 8;

// What kernels ask of a launch. Each block takes as much of a multiprocessor as the greediest one.
struct Demand {
  // Only kernels of one kind share.
  struct Kind {
    bool is_cooperative = false;
    bool caps_registers = false;
    int64_t cluster_size = 1;
    // A kernel with dots fills its registers and its shared memory, so it is a kind of its own.
    const Kernel* with_dots = nullptr;
    bool operator==(const Kind&) const = default;
  } kind;
  int threads = 0;
  int64_t shared_bytes = 0;
  int registers = 0;  // that the promise leaves a thread
  int64_t blocks = 0;
  int64_t table_bytes = 0;
  double bytes = 0;
  // The sum of each kernel's bytes times the blocks of it that fit on a multiprocessor.
  double bytes_by_residents = 0;

  int residents(const Target& target, int64_t shared) const {
    int count = target.resident_blocks(threads, shared);
    while (count > 0 && target.registers_per_thread(threads, count) < registers) --count;
    return count;
  }

  bool fits(const Target& target) const {
    return blocks <= (kind.is_cooperative ? residents(target, shared_bytes) * target.multiprocessors : INT32_MAX);
  }

  Demand with(const Demand& other) const {
    return {other.kind,
            std::max(threads, other.threads),
            std::max(shared_bytes, other.shared_bytes),
            std::max(registers, other.registers),
            blocks + other.blocks,
            table_bytes + other.table_bytes,
            bytes + other.bytes,
            bytes_by_residents + other.bytes_by_residents};
  }
};

// A lookup reads little of a large table, and an outer product is large though it reads little.
double bytes_of(const Kernel& kernel) {
  const auto elements = static_cast<double>(kernel.elements(kernel.all_axes()));
  double bytes = 0;
  for (const Buffer& buffer : kernel.buffers)
    bytes += std::min<double>(buffer.bytes(), elements * size_of(buffer.dtype));
  return std::max(bytes, elements);
}

Demand demand_of(const PlannedKernel& kernel, const Target& target) {
  const loops::Launch& launch = kernel.launch;
  const Schedule& schedule = kernel.scheduled.schedule;
  const int registers = target.registers_per_thread(launch.threads, std::max(schedule.blocks_per_sm, 1));
  // A kernel that holds nothing between sweeps needs few registers, and can go without its own bound.
  const bool is_capped = launch.cooperative || (schedule.swept >= 0 && !schedule.keeps.empty());
  Demand demand{.kind = {launch.cooperative, is_capped, cluster_size(schedule.tiling),
                         kernel.scheduled.kernel.has(Op::kDot) ? &kernel.scheduled.kernel : nullptr},
                .threads = launch.threads,
                .shared_bytes = launch.shared_bytes,
                .registers = is_capped ? registers : 0,
                .blocks = launch.blocks,
                .table_bytes = cuda::table_bytes(kernel.source),
                .bytes = bytes_of(kernel.scheduled.kernel)};
  demand.bytes_by_residents = demand.bytes * demand.residents(target, demand.shared_bytes);
  return demand;
}

// At worst, a kernel slows down as fewer of its blocks fit. That may cost all of them together one launch.
bool pays(const Demand& all, const Target& target, int64_t parameter_bytes) {
  return all.fits(target) && all.table_bytes <= parameter_bytes && all.bytes <= kMostSharedBytes &&
         all.bytes_by_residents <= (all.bytes + kBytesOfALaunch) * all.residents(target, all.shared_bytes);
}

// For each kernel, the later ones that must wait for it; some are listed twice.
std::vector<std::vector<int>> find_followers(const std::vector<PlannedKernel>& kernels) {
  std::vector<std::vector<int>> followers(kernels.size());
  struct Users {
    std::vector<int> readers, writers;
  };
  std::map<std::pair<Buffer::Role, int>, Users> users;
  std::vector<int> can_fault;
  for (int at = 0; at < std::ssize(kernels); ++at) {
    const auto follow = [&](const std::vector<int>& earlier) {
      for (const int other : earlier) {
        if (other != at) followers[other].push_back(at);
      }
    };
    for (const auto& [node, buffer] : kernels[at].segment.loads) {
      follow(users[{buffer.role, buffer.id}].writers);
      users[{buffer.role, buffer.id}].readers.push_back(at);
    }
    for (const auto& [node, buffer] : kernels[at].segment.stores) {
      Users& earlier = users[{buffer.role, buffer.id}];
      follow(earlier.readers);
      follow(earlier.writers);
      earlier.writers.push_back(at);
      // An index out of range ends the call before the updates that follow it.
      if (buffer.role == Buffer::Role::kInput) follow(can_fault);
    }
    if (std::ranges::count(kernels[at].source.arguments, loops::Argument::Kind::kFault, &loops::Argument::kind) > 0)
      can_fault.push_back(at);
  }
  return followers;
}

// The first kernel that is left takes along all that are ready and worth it.
std::vector<std::vector<int>> group(const Plan& plan, std::span<const Demand> demands, int64_t parameter_bytes) {
  const std::vector<std::vector<int>> followers = find_followers(plan.kernels);
  std::vector<int> awaited(followers.size());
  for (const std::vector<int>& some : followers) {
    for (const int follower : some) ++awaited[follower];
  }
  std::set<int> ready;
  for (int at = 0; at < std::ssize(awaited); ++at) {
    if (awaited[at] == 0) ready.insert(at);
  }
  std::vector<std::vector<int>> groups;
  while (!ready.empty()) {
    std::vector<int>& members = groups.emplace_back();
    Demand taken;
    for (const int at : ready) {
      const Demand more = taken.with(demands[at]);
      if (!members.empty() && (more.kind != taken.kind || !pays(more, plan.target, parameter_bytes))) continue;
      members.push_back(at);
      taken = more;
    }
    for (const int member : members) {
      ready.erase(member);
      for (const int follower : followers[member]) {
        if (--awaited[follower] == 0) ready.insert(follower);
      }
    }
  }
  return groups;
}

PlannedLaunch share(const Plan& plan, std::span<const Demand> demands, const std::vector<int>& members) {
  std::vector<cuda::EqualParts> all;
  std::vector<std::vector<int>> positions;
  Demand demand;
  for (const int member : members) {
    const PlannedKernel& kernel = plan.kernels[member];
    size_t equal = 0;
    while (equal < all.size() && all[equal].parts[0].first->key != kernel.source.key) ++equal;
    if (equal == all.size()) {
      all.push_back({lower(kernel, plan.target)});
      positions.emplace_back();
    }
    all[equal].parts.emplace_back(&kernel.source, kernel.launch);
    positions[equal].push_back(member);
    demand = demand.with(demands[member]);
  }
  if (!demand.fits(plan.target)) fail("the given launch has too many blocks: {}", demand.blocks);
  PlannedLaunch launch{.name = fmt::format("{}_and_{}_more", plan.kernels[members[0]].name, members.size() - 1)};
  for (const std::vector<int>& some : positions) launch.kernels.insert(launch.kernels.end(), some.begin(), some.end());
  launch.source =
      cuda::emit_shared(launch.name, all, demand.registers > 0 ? demand.residents(plan.target, 0) : 1, launch.launch);
  return launch;
}

}  // namespace

PlannedLaunch alone(const PlannedKernel& kernel, int position) {
  return {{position}, kernel.name, kernel.source, kernel.launch};
}

void make_room(Plan& plan) {
  if (plan.kernels.size() < kManyKernels) return;
  std::vector<PlannedKernel*> crowding;
  for (PlannedKernel& kernel : plan.kernels) {
    if (bytes_of(kernel.scheduled.kernel) <= kBytesOfALaunch &&
        lower(kernel, plan.target, kBeforePasses).launch.cooperative)
      crowding.push_back(&kernel);
  }
  if (crowding.size() < kManyKernels || plan.target.multiprocessors <= kMultiprocessorsOfAPart) return;
  Target part = plan.target;
  part.multiprocessors = kMultiprocessorsOfAPart;
  for (PlannedKernel* kernel : crowding) {
    OrRefusal<Scheduled> scheduled = dispatch(std::get<Kernel>(build_kernel(plan.program, kernel->segment)), part, {},
                                              Purpose::kKeep, plan.refusals);
    if (auto* accepted = std::get_if<Scheduled>(&scheduled)) kernel->scheduled = std::move(*accepted);
  }
}

std::vector<PlannedLaunch> plan_launches(const Plan& plan, const Controls& controls) {
  std::vector<PlannedLaunch> launches;
  // A CPU's launch is a function call, and general kernels are compiled before their neighbours are known.
  if (plan.target.cpu || plan.program.is_general || controls.parameter_bytes == 0) {
    for (int at = 0; at < std::ssize(plan.kernels); ++at) launches.push_back(alone(plan.kernels[at], at));
    return launches;
  }
  std::vector<Demand> demands;
  demands.reserve(plan.kernels.size());
  for (const PlannedKernel& kernel : plan.kernels) demands.push_back(demand_of(kernel, plan.target));
  for (const std::vector<int>& members :
       controls.launches.empty() ? group(plan, demands, controls.parameter_bytes) : controls.launches) {
    launches.push_back(members.size() == 1 ? alone(plan.kernels[members[0]], members[0])
                                           : share(plan, demands, members));
  }
  return launches;
}

}  // namespace kerf
