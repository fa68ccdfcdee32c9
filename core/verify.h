// The one judge of schedules, whether a scheduler or a person wrote them. Whatever it accepts lowers to right code.
#pragma once

#include "core/refusal.h"
#include "core/schedule.h"
#include "core/target.h"

namespace kerf {

// What is illegal, and what would be legal.
std::optional<Refusal> verify(const Kernel& kernel, const Schedule& schedule, const Target& target);

// Whether some index, or some tile that overhangs its extent, may pass 2^31.
bool needs_wide_index(const Kernel& kernel, const Schedule& schedule);

}  // namespace kerf
