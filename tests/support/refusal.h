#pragma once

#include <string>

#include "core/error.h"

namespace gptsmith::test {

// The message of the InputError that `work` throws, or "" if it throws none.
template <typename Work>
std::string refusal(const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

}  // namespace gptsmith::test
