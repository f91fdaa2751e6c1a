#pragma once

#include <gtest/gtest.h>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/emulator/emulator.h"

namespace gptsmith::test {

// Each test starts on a sound machine with two GPUs.
class EmulatedGpu : public testing::Test {
 protected:
  EmulatedGpu() { machine = {}; }

  emulator::Machine& machine = emulator::machine();
};

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The message of what `work` throws, or "".
template <typename Work>
std::string failure_of(const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

}  // namespace gptsmith::test

#define EXPECT_CONTAINS(text, part) EXPECT_PRED2(gptsmith::test::contains, text, part)
