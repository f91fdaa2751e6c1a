// One target for each parser of files or arguments. The seeded tests and libFuzzer both run them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gptsmith::test {

struct FuzzTarget {
  std::string name;
  std::string example;  // A valid input.
  // Returns if the input is valid, and throws InputError if not. Anything else is a bug.
  std::function<void(std::string_view input)> parse;
};

std::vector<FuzzTarget> fuzz_targets();

// Whether the target takes the input. Any failure other than a refusal passes through.
bool accepts(const FuzzTarget& target, std::string_view input);

}  // namespace gptsmith::test
