// Runs a kernel, with a fiber for each thread of a block.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "core/integers.h"

namespace gptsmith::emulator {

struct Launch {
  uint32_t blocks = 0;
  uint32_t threads = 0;
  size_t shared_bytes = 0;
  std::function<void()> kernel;
};

// Throws Error on a fault.
void run_kernel(const Launch& launch);

// The rest is for the thread that is running.

struct Place {
  uint32_t thread = 0;
  uint32_t block = 0;
  const Launch* launch = nullptr;
};
const Place& place();

std::byte* shared_memory(size_t bytes);
void require_shared(const void* address, size_t bytes);

// Lets other threads run until `is_done()`.
void spin_until(const std::function<bool()>& is_done);

// `line` tells one barrier from another.
void meet_block(int line);

// Waits for the warp's other lanes, which must be at the same `instruction`, and gives what each of them
// offered.
enum class Instruction : uint8_t { shuffle, ballot, load_matrices, multiply_add };
using Offer = std::array<uint32_t, 6>;
const std::array<Offer, 32>& meet_warp(Instruction instruction, const Offer& offer);

// Ends the kernel. run_kernel() throws.
[[noreturn]] void fault(const char* what);

}  // namespace gptsmith::emulator
