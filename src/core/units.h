// Quantities as people write them.
#pragma once

#include <string>
#include <string_view>

#include "core/integers.h"

namespace gptsmith {

// Each parser throws InputError, quoting the text.
int64_t parse_count(std::string_view text);   // 524288, 524_288, 512k, 1.5M, 10B, 1T, 1e9. k is 1000.
int64_t parse_bytes(std::string_view text);   // 4096, 500MB, 6GiB; 6G is 6GiB, as in Slurm and Docker.
double parse_seconds(std::string_view text);  // 90, 90s, 10m, 10min, 1.5h, 2d.
double parse_number(std::string_view text);   // A finite decimal number.

std::string format_count(int64_t count);        // 124,439,808
std::string format_short_count(int64_t count);  // 124M
std::string format_bytes(int64_t bytes);        // 1.85 GiB
std::string format_seconds(double seconds);     // 48 ms, 3.2 s, 4 min 05 s, 2 h 10 min

}  // namespace gptsmith
