// Lets the copies of later turns run while a loop works on this one.
//
// Such a loop counts from 0 by 1. Its first statement starts a turn's copies, and its second does what each thread can
// do once its own have arrived. The rest reads what all threads wrote, and sees the indices that the second names. This
// adds the waits and the barriers.
#include <algorithm>
#include <utility>

#include "core/loops/passes.h"
#include "core/loops/walk.h"

namespace kerf::loops {
namespace {

Statement barrier() { return {Call{.helper = "__syncthreads", .effect = Call::kBarrier}}; }

// Returns what goes ahead of the loop.
Block pipeline(For& loop, Names& names) {
  const auto [stage, lag, arrivals] = *std::exchange(loop.pipeline, std::nullopt);
  const int64_t stages = stage.max() + 1;
  // A slot is free once the barrier shows that all threads have left the turn that read it.
  const int64_t distance = stages - 1 - lag;
  const Block copies = std::get<If>(loop.body[0].is).body;
  const bool commits = arrivals.empty();
  const auto copies_of = [&](const Index& turn) {
    Block own = copies;
    own.insert(own.begin(), {Let{loop.counter, turn}});
    Block block = guarded({{turn + loop.end * -1, 0}}, std::move(own));
    if (commits) block.push_back({Call{"commit_copies"}});
    return block;
  };
  const Index next = new_variable(names, "next_turn", loop.counter.max() + 1);
  Block ahead = copies_of(next);
  ahead.insert(ahead.begin(), {Let{next, loop.counter + distance}});

  Block body = distance == 0 ? std::exchange(ahead, {}) : Block();
  body.push_back({commits ? Call{"await_copies_but", {std::to_string(std::max<int64_t>(distance - 1, 0))}}
                          : Call{"await_arrival", {}, {Pointer{arrivals, stage}, loop.counter / stages % 2}}});
  append(body, std::move(std::get<If>(loop.body[1].is).body));
  body.push_back(barrier());
  append(body, std::move(ahead));
  std::move(loop.body.begin() + 2, loop.body.end(), std::back_inserter(body));
  if (distance == 0) body.push_back(barrier());
  loop.body = std::move(body);
  if (distance == 0) return {};
  return commented("Fill the pipeline.", only({For{next, 0, distance, 1, For::kUnrolled, copies_of(next)}}));
}

}  // namespace

void pipeline_loops(Function& function) {
  Block& block = function.grids.front().body;
  for (size_t at = 0; at < block.size(); ++at) {
    auto* loop = std::get_if<For>(&block[at].is);
    if (loop == nullptr || !loop->pipeline) continue;
    const Block ahead = pipeline(*loop, function.names);
    // The loop starts with its comment, and what follows that may wait for other loads.
    auto place = block.begin() + static_cast<ptrdiff_t>(at);
    while (place != block.begin() && !std::holds_alternative<Comment>(place->is)) --place;
    block.insert(place, ahead.begin(), ahead.end());
    at += ahead.size();
  }
}

}  // namespace kerf::loops
