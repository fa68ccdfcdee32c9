// Calls of device functions. Each function has registers of its own and a frame in local memory that holds its
// parameters, so only a call that may recurse saves registers.
#include <cstring>

#include "emulator/error.h"
#include "emulator/machine/state.h"

namespace kerf::emu {
namespace {

std::byte* frame_of(const Warp& warp, int lane) {
  const Region& local = warp.local.region();
  return local.data + lane * local.lane_stride + warp.row<uint64_t>(kFrameSlot)[lane];
}

void mark_written(const Region& local, const std::byte* begin, uint32_t bytes) {
  if (local.written == nullptr) return;
  for (uint64_t at = begin - local.data; bytes != 0; --bytes, ++at) local.written[at / 32] |= 1U << at % 32;
}

void save_registers(const Warp& warp, const CallSite& site, int lane, std::vector<uint64_t>& stack) {
  for (Slot slot = site.saved_narrow; slot < site.saved_wide; slot += sizeof(Row)) {
    stack.push_back(warp.row<uint32_t>(slot)[lane]);
  }
  for (Slot slot = site.saved_wide; slot < site.saved_end; slot += 2 * sizeof(Row)) {
    stack.push_back(warp.row<uint64_t>(slot)[lane]);
  }
}

void restore_registers(const Warp& warp, const CallSite& site, int lane, std::vector<uint64_t>& stack) {
  for (Slot slot = site.saved_end; slot > site.saved_wide; stack.pop_back()) {
    slot -= 2 * sizeof(Row);
    warp.row<uint64_t>(slot)[lane] = stack.back();
  }
  for (Slot slot = site.saved_wide; slot > site.saved_narrow; stack.pop_back()) {
    slot -= sizeof(Row);
    warp.row<uint32_t>(slot)[lane] = stack.back();
  }
}

}  // namespace

void call(Warp& warp, const Step& step, Path path) {
  const Program& program = warp.block.grid.program;
  const CallSite& site = program.calls[step.immediate];
  for (const int lane : lanes_of(path.lanes)) {
    const std::byte* const caller = frame_of(warp, lane);
    uint64_t& frame = warp.row<uint64_t>(kFrameSlot)[lane];
    frame += site.caller_frame_bytes;
    if (frame + site.callee_frame_bytes > program.local_bytes) {
      fault(warp, step, lane, CUDA_ERROR_HARDWARE_STACK_ERROR,
            fmt::format("stack overflow after {} nested calls", path.depth));
    }
    std::byte* const callee = frame_of(warp, lane);
    for (const CallSite::Copy& copy : site.arguments) {
      std::memcpy(callee + copy.callee, caller + copy.caller, copy.bytes);
      mark_written(warp.local.region(), callee + copy.callee, copy.bytes);
    }
    save_registers(warp, site, lane, warp.call_stacks[lane]);
    warp.call_stacks[lane].push_back(path.step);
  }
  warp.add({site.entry, path.lanes, static_cast<uint16_t>(path.depth + 1)});
}

void return_from_call(Warp& warp, Path path) {
  const Program& program = warp.block.grid.program;
  for (const int lane : lanes_of(path.lanes)) {
    std::vector<uint64_t>& stack = warp.call_stacks[lane];
    const uint32_t call_step = stack.back();
    stack.pop_back();
    const CallSite& site = program.calls[program.steps[call_step].immediate];
    restore_registers(warp, site, lane, stack);
    const std::byte* const callee = frame_of(warp, lane);
    warp.row<uint64_t>(kFrameSlot)[lane] -= site.caller_frame_bytes;
    for (const CallSite::Copy& copy : site.results) {
      std::memcpy(frame_of(warp, lane) + copy.caller, callee + copy.callee, copy.bytes);
    }
    warp.add({call_step + 1, lane_bit(lane), static_cast<uint16_t>(path.depth - 1)});
  }
}

}  // namespace kerf::emu
