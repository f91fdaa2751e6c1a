// Hopper's copy engine and asynchronous tensor cores, after the PTX manual. Here both finish at once.
#pragma once

#include <cuda.h>

#include <array>

#include "core/integers.h"

namespace gptsmith::emulator {

uint32_t offset_in_shared(const void* address);

// Returns the bytes that it wrote.
int copy_box(void* target, const CUtensorMap& map, int row, int column);

// The 16 values along the summed dimension at one row of a left operand, or one column of a right one.
using Strip = std::array<float, 16>;
Strip read_strip(uint64_t descriptor, int index, bool by_rows);

}  // namespace gptsmith::emulator
