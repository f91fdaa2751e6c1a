// Pairs of preferences as tokens.
#pragma once

#include <span>

#include "corpus/corpus_reader.h"
#include "data/pairs.h"

namespace gptsmith {

// As in TRL, each conversation is encoded whole, and the replies start where either leaves the prompt's ids.
// Bare text gets the end-of-sequence token. `sides` are two from read_pair().
Pair encode_sides(std::span<const Conversation> sides, const Tokenizer& tokenizer, const ChatTemplate& chat);

// Calls visit() with each pair of `name` (as for expand_inputs), read and announced as `prepare` would, until
// it returns false. `options` need not say that the records are pairs.
void read_pairs(const std::string& name, const CorpusOptions& options, const Tokenizer& tokenizer,
                const std::function<bool(Pair)>& visit);

}  // namespace gptsmith
