// All of the CPU's device code.
#pragma once

#include "core/cpu/device/accumulators.h"
#include "core/cpu/device/dots.h"
#include "core/cpu/device/indices.h"
#include "core/cpu/device/random.h"
#include "core/cpu/device/sorts.h"
#include "core/cpu/device/tasks.h"
