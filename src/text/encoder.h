// Encoding in bulk.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace gptsmith {

// Gives the ids of Tokenizer::encode. Text repeats its pieces, so this remembers the tokens of recent ones,
// in at most about 12 MiB. Each thread needs its own.
class Encoder {
 public:
  // The tokenizer must outlive this.
  explicit Encoder(const Tokenizer& tokenizer);
  ~Encoder();

  void append(std::string_view text, std::vector<Token>& tokens);

 private:
  template <typename Id>
  class Cache;

  const Tokenizer* tokenizer_;
  // One of these, unless there are no merges to remember. With ids of 16 bits, an entry holds more.
  std::unique_ptr<Cache<uint16_t>> narrow_;
  std::unique_ptr<Cache<Token>> wide_;
};

}  // namespace gptsmith
