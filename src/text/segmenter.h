// What comes before splitting: added tokens are cut out of a text, and the rest is normalized.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace gptsmith {

struct SegmentVisitor {
  std::function<void(std::string_view)> on_text;  // The view lasts only for the call.
  std::function<void(Token)> on_token;
};

// Immutable, so threads may share one.
class Segmenter {
 public:
  // The vocabulary's tokens must outlive this.
  explicit Segmenter(const Vocabulary& vocabulary);

  void segment(std::string_view text, const SegmentVisitor& visitor) const;

  size_t longest_added_token() const { return longest_; }

 private:
  struct Candidate : AddedToken {
    std::string_view text;
  };
  // By first byte, and then the longest first. It is empty if there are none.
  using Candidates = std::vector<std::vector<Candidate>>;

  static void cut_out(const Candidates& candidates, std::string_view text, const SegmentVisitor& visitor);

  NormalForm form_;
  Candidates before_normalizing_;
  Candidates after_normalizing_;
  size_t longest_ = 0;
};

}  // namespace gptsmith
