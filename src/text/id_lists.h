// Text to decimal ids and back, a block at a time, for `tokenize`.
#pragma once

#include <functional>
#include <string_view>

#include "io/text_stream.h"
#include "text/tokenizer.h"

namespace gptsmith {

using TextSink = std::function<void(std::string_view)>;

// Writes the ids with `divider` between them, and returns their count.
int64_t write_ids(TextStream& text, const Tokenizer& tokenizer, char divider, const TextSink& write);

// Reads ids that are divided by spaces, commas or brackets, and writes valid UTF-8.
void write_decoded(TextStream& ids, const Tokenizer& tokenizer, const TextSink& write);

}  // namespace gptsmith
