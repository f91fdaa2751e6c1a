// Data folders that build-nanogpt, llm.c and nanoGPT wrote. They have no manifest.
#pragma once

#include <memory>
#include <vector>

#include "data/manifest.h"
#include "io/file.h"
#include "text/tokenizer.h"

namespace gptsmith {

// The .npy and .bin files with "train" or "val" in their names, in order, with no token counts yet.
std::vector<Shard> find_foreign_shards(const Path& folder);

// The tokenizer that lies beside such shards, in Hugging Face's files or nanoGPT's meta.pkl, or null.
std::shared_ptr<const Tokenizer> find_foreign_tokenizer(const Path& folder);

}  // namespace gptsmith
