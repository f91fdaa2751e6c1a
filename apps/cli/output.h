// Results, which go to stdout. Each call flushes, and throws Error if the write fails.
#pragma once

#include <string_view>

namespace gptsmith {

// Adds no newline. Control characters are escaped for a terminal and pass unchanged into a pipe or file.
void print_result(std::string_view text);

// Whether stdout is a terminal whose user has not asked to do without colour.
bool results_take_colour();
// As Invocation::print_shaded.
void print_shaded_result(std::string_view text, double depth);

}  // namespace gptsmith
