// Lets the copies and loads of later turns run while a loop works on this one.
//
// Such a loop counts from 0 by 1, and starts with three scopes. The first starts a turn's copies, the second loads into
// registers, and the third does what each thread can do once its own have arrived. The rest reads what all threads
// wrote, and sees the indices that the third names. This moves the first two ahead, and adds the waits and the
// barriers.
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
  const auto scope = [&](int at) -> Block& { return std::get<If>(loop.body[at].is).body; };
  // Runs a scope for another turn, if there is one.
  const auto in_turn = [&](const Index& turn, Block code) {
    const auto names_index = [](const Statement& statement) { return std::holds_alternative<Let>(statement.is); };
    if (std::ranges::all_of(code, names_index)) return Block();
    code.insert(code.begin(), {Let{loop.counter, turn}});
    return guarded({{loop.end + turn * -1, 1, false}}, std::move(code));
  };
  const bool commits = arrivals.empty();
  const auto copies_of = [&](const Index& turn) {
    Block block = in_turn(turn, scope(0));
    if (commits) block.push_back({Call{"commit_copies"}});
    return block;
  };
  const Index copied = new_variable(names, "copied_turn", loop.counter.max() + 1);
  const Index loaded = new_variable(names, "loaded_turn", loop.counter.max() + 1);
  Block filling = in_turn(0, scope(1));
  if (distance > 0) filling.push_back({For{copied, 0, distance, 1, For::kUnrolled, copies_of(copied)}});
  Block ahead = copies_of(copied);
  ahead.insert(ahead.begin(), {Let{copied, loop.counter + distance}});

  Block body = distance == 0 ? std::exchange(ahead, {}) : Block();
  body.push_back({commits ? Call{"await_copies_but", {std::to_string(std::max<int64_t>(distance - 1, 0))}}
                          : Call{"await_arrival", {}, {Pointer{arrivals, stage}, loop.counter / stages % 2}}});
  append(body, std::move(scope(2)));
  body.push_back(barrier());
  append(body, std::move(ahead));
  body.push_back({Let{loaded, loop.counter + 1}});
  append(body, in_turn(loaded, scope(1)));
  std::move(loop.body.begin() + 3, loop.body.end(), std::back_inserter(body));
  if (distance == 0) body.push_back(barrier());
  loop.body = std::move(body);
  return commented("Fill the pipeline.", std::move(filling));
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
