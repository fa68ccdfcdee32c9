#include "schedulers/cuda/persistent_buffers.h"

#include <algorithm>

namespace kerf {
namespace {

// Costs are instructions an element (OpInfo::cost). At the bandwidth of an H100, a kernel that moves 4 bytes an
// element has about 40 to spend: 132 multiprocessors x 128 lanes x 1.7 GHz over 3 TB/s.

constexpr int kAffordableWork = 16;
// What a value that depends on no tensor, such as a causal mask, must cost to be worth a register.
constexpr int kWorthHolding = 8;
constexpr int kCostCeiling = 1 << 16;
// A broadcast buffer should not cost the kernel its occupancy.
constexpr int64_t kMaxBroadcastBytes = 8 << 10;

bool spans(const Scalar& scalar, AxisSet axes) { return (scalar.axes & axes) == axes; }

}  // namespace

PersistentBuffers::PersistentBuffers(const Kernel& kernel, const Sweeps& sweeps, Space space, int64_t roomy_bytes,
                                     Decisions& decisions)
    : kernel_(kernel), sweeps_(sweeps), cost_(kernel.scalars.size()) {
  std::vector<bool> loads(kernel.scalars.size());
  std::vector<bool> worthwhile(kernel.scalars.size());
  for (ScalarId id = 0; id < kernel.size(); ++id) {
    const Scalar& scalar = kernel[id];
    if (!sweeps_.is_wide(scalar)) continue;
    cost_[id] = info(scalar.op).cost;
    for (const ScalarId operand : scalar.operands) cost_[id] = std::min(cost_[id] + cost_[operand], kCostCeiling);
    if (!spans(scalar, kernel.all_axes())) continue;
    loads[id] = scalar.op == Op::kLoad;
    worthwhile[id] = loads[id] || cost_[id] >= kWorthHolding ||
                     std::ranges::any_of(scalar.operands, [&](ScalarId operand) { return worthwhile[operand]; });
  }
  natural_ = cut_at(std::move(worthwhile));
  Cut projected = cut_at(std::move(loads));

  const int64_t extra = projected.repeated_work - natural_.repeated_work;
  const int64_t length = kernel.elements(sweeps.swept);
  const bool cramped = natural_.peak_bytes * length > roomy_bytes;
  // In shared memory, a buffer does not take over the room of one that is no longer needed.
  const auto bytes = space == Space::kShared ? &Cut::total_bytes : &Cut::peak_bytes;
  // Beside column sums, inputs win a tie: they are fetched a row ahead, and need no registers on the way.
  const bool wins_tie = space == Space::kShared && !sweeps.outer_reductions.empty() && extra > 0;
  const bool pays = projected.*bytes < natural_.*bytes + wins_tie && cramped &&
                    extra <= kAffordableWork * (std::ssize(sweeps_.list) - 1);
  const Reason why =
      because<"the natural cut holds {} bytes an element, {} a row; the inputs take {}, for {} more instructions">(
          natural_.*bytes, natural_.*bytes * length, projected.*bytes, extra);
  chosen_ = decisions.choose_among<"projection", "on", "off">(pays ? "on" : "off", why) == "on" ? std::move(projected)
                                                                                                : natural_;
}

PersistentBuffers::Cut PersistentBuffers::cut_at(std::vector<bool> candidates) const {
  Cut cut{.lifetimes = trace_lifetimes(kernel_, sweeps_, candidates)};
  cut.held = std::move(candidates);
  std::vector<int> live(sweeps_.list.size());
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    const Lifetime& lifetime = cut.lifetimes[id];
    cut.held[id] = cut.held[id] && lifetime.crosses_sweeps();
    cut.total_bytes += cut.held[id] ? size_of(kernel_[id].storage_type()) : 0;
    cut.repeated_work += int64_t{std::max(lifetime.computations - 1, 0)} * info(kernel_[id].op).cost;
    for (int sweep = lifetime.first; cut.held[id] && sweep < lifetime.last; ++sweep)
      live[sweep] += size_of(kernel_[id].storage_type());
  }
  cut.peak_bytes = std::ranges::max(live);
  return cut;
}

int PersistentBuffers::registers(int lanes) const {
  // Within a sweep, what leaves takes over the registers of what came in.
  std::vector<int> entering(sweeps_.list.size());
  std::vector<int> leaving(sweeps_.list.size());
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    const Scalar& scalar = kernel_[id];
    const Lifetime& lifetime = chosen_.lifetimes[id];
    const bool streams = scalar.op == Op::kLoad && spans(scalar, kernel_.all_axes());
    if (lifetime.first < 0 || !(streams || chosen_.held[id])) continue;
    const bool packed = scalar.op == Op::kLoad || is_narrow(scalar.storage_type());
    const auto words = static_cast<int>(ceil_div(lanes * std::max(size_of(scalar.storage_type()), packed ? 1 : 4), 4));
    for (int sweep = lifetime.first; sweep <= lifetime.last; ++sweep) {
      if (streams || sweep > lifetime.first) entering[sweep] += words;
      if (chosen_.held[id] && sweep < lifetime.last) leaving[sweep] += words;
    }
  }
  return std::max({std::ranges::max(entering), std::ranges::max(leaving), 1});
}

std::vector<ScalarId> PersistentBuffers::late_loads() const {
  std::vector<ScalarId> loads;
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    const Scalar& scalar = kernel_[id];
    if (scalar.op == Op::kLoad && scalar.operands.empty() && spans(scalar, sweeps_.swept) && !chosen_.held[id] &&
        chosen_.lifetimes[id].first > 0) {
      loads.push_back(id);
    }
  }
  return loads;
}

void PersistentBuffers::place(Space space, const Reason& why, Schedule& schedule, Decisions& decisions) const {
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    if (chosen_.held[id]) {
      keep(id, space, why, schedule, decisions);
    } else if (natural_.held[id]) {
      keep(id, Space::kRecompute, because<"it is rebuilt from the inputs, once in each sweep that needs it">(),
           schedule, decisions);
    }
  }
  place_broadcasts(space == Space::kRecompute ? std::vector<bool>(kernel_.scalars.size()) : chosen_.held, schedule,
                   decisions);
}

// A value that lacks a reduced axis has fewer elements than the threads that use them.
void PersistentBuffers::place_broadcasts(std::vector<bool> held, Schedule& schedule, Decisions& decisions) const {
  const auto is_broadcast = [&](ScalarId id) {
    return sweeps_.is_wide(kernel_[id]) && !spans(kernel_[id], sweeps_.swept);
  };
  for (ScalarId id = 0; id < kernel_.size(); ++id) held[id] = held[id] || is_broadcast(id);
  const std::vector<Lifetime> lifetimes = trace_lifetimes(kernel_, sweeps_, held);
  std::vector<ScalarId> broadcasts;
  int cost = 0;
  int64_t bytes = 0;
  for (ScalarId id = 0; id < kernel_.size(); ++id) {
    if (!is_broadcast(id) || !lifetimes[id].crosses_sweeps()) continue;
    broadcasts.push_back(id);
    cost = std::max(cost, cost_[id]);
    bytes += kernel_.elements(kernel_[id].axes & sweeps_.swept) * size_of(kernel_[id].storage_type());
  }
  if (broadcasts.empty()) return;

  bytes *= tile_elements(schedule.tiling, groups_across(schedule.tiling, sweeps_.swept));
  const bool one_block = std::ranges::all_of(groups_along(schedule.tiling, sweeps_.swept),
                                             [&](int group) { return schedule.tiling[group].is_whole(); });
  const bool room =
      bytes <= kMaxBroadcastBytes && std::ranges::count(schedule.keeps, Space::kShared, &Keep::space) == 0;
  const bool shares = decisions.choose_among<"broadcast buffers", "shared", "recompute">(
                          one_block && room && cost > kAffordableWork ? "shared" : "recompute",

                          because<"they take {} bytes, or {} instructions to compute again; a row is on {}">(
                              bytes, cost, one_block ? "one block" : "several blocks")) == "shared";
  for (const ScalarId id : broadcasts) {
    keep(id, shares ? Space::kShared : Space::kRecompute,
         because<"it is broadcast to other threads, so no register can hold it">(), schedule, decisions);
  }
}

void PersistentBuffers::keep(ScalarId id, Space space, const Reason& why, Schedule& schedule,
                             Decisions& decisions) const {
  const Scalar& value = kernel_[id];
  schedule.keeps.push_back({id, {space}});
  decisions.note("buffer " + (value.name.empty() ? fmt::format("%{}", id) : value.name), std::string(name_of(space)),
                 {fmt::format("{} bytes a row as {}; resolved at {}; {}",
                              kernel_.elements(value.axes & sweeps_.swept) * size_of(value.storage_type()),
                              name_of(value.storage_type()), fmt::join(resolution_points(id), ", "), why.text),
                  *why.site});
}

// Where the buffer, or something made of it without a reduction, meets a value that took one more.
std::vector<std::string> PersistentBuffers::resolution_points(ScalarId buffer) const {
  // Enough to follow any real normalisation, and it keeps a kernel of thousands of buffers linear.
  constexpr int kHorizon = 256;
  const ScalarId end = std::min(kernel_.size(), buffer + kHorizon);
  std::vector<bool> carries(end - buffer);
  carries[0] = true;
  std::vector<std::string> points;
  for (ScalarId id = buffer + 1; id < end; ++id) {
    if (!sweeps_.is_wide(kernel_[id])) continue;
    bool resolves = false;
    for (const ScalarId operand : kernel_[id].operands) {
      if (operand < buffer || !carries[operand - buffer]) continue;
      carries[id - buffer] = true;
      resolves = resolves || sweeps_.earliest[operand] < sweeps_.earliest[id];
    }
    if (resolves) points.push_back(describe(kernel_, id));
  }
  return points.empty() ? std::vector<std::string>{"a later sweep"} : points;
}

}  // namespace kerf
