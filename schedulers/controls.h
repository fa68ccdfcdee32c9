// A developer's say over the schedulers.
#pragma once

#include "core/kernel/segment.h"
#include "core/schedule/text.h"
#include "schedulers/decisions.h"

namespace kerf {

struct Controls {
  // Asked before the others. It is an error if it takes no kernel, unless it is only preferred.
  std::string scheduler;
  bool only_preferred = false;
  Overrides overrides;
  // One for each kernel, in place of the schedulers' work.
  std::vector<Schedule> schedules;
  // With those, in place of the segmenter's work: the segments of the same program at other sizes.
  std::vector<Segment> segments;
  // With those too: the kernels of each launch.
  std::vector<std::vector<int>> launches;
  // With those too: the decisions of each scatter's form.
  std::vector<Overrides> scatters;
  // For the table of kernels that share a launch; CUDA takes this many from 12.1 on. With 0, none share.
  int64_t parameter_bytes = 32764;
  int schedule_format = kScheduleFormat;

  // Reads "NAME=VALUE,...", where NAME is `scheduler`, a parameter such as `unroll`, one scheduler's such as
  // `pointwise.unroll`, or one kernel's such as `2.unroll`. Throws an Error that lists the legal names.
  void set(std::string_view settings);
  // With the overrides of the kernel that has this number in place of its scheduler's.
  Controls for_kernel(size_t number, std::string_view its_scheduler) const;
  // Takes the schedules of a text, and its format. Throws a located Error.
  void read_schedules(std::string_view text, const std::string& file);
};

}  // namespace kerf
