#include "data/shuffled_section.h"

#include <algorithm>

#include "data/permutation.h"

namespace gptsmith {
namespace {

// Bounds the memory, at 12 bytes a document. If there are more, neighbours move together in twos, fours, ...
constexpr size_t kMostShuffledDocuments = 1 << 18;

std::vector<uint32_t> find_documents(const TokenStream& stream, ShuffledSection::Extent extent,
                                     std::optional<Token> end_of_text) {
  std::vector<uint32_t> starts{0};
  int64_t documents = 0;
  int64_t group = 1;
  const auto add = [&](int64_t start) {
    if (start == 0 || ++documents % group != 0) return;
    if (starts.size() == kMostShuffledDocuments) {
      for (size_t i = 0; i < starts.size() / 2; ++i) starts[i] = starts[2 * i];
      starts.resize(starts.size() / 2);
      group *= 2;
    }
    starts.push_back(static_cast<uint32_t>(start));
  };
  const Token divider = end_of_text.value_or(-1);
  stream.scan(extent.first, extent.tokens, [&](int64_t position, std::span<const Token> block) {
    for (auto at = block.begin(); (at = std::find(at, block.end(), divider)) != block.end(); ++at)
      add(position - extent.first + (at - block.begin()));
  });
  return starts;
}

}  // namespace

ShuffledSection::ShuffledSection(const TokenStream& stream, Extent extent, std::optional<Token> end_of_text,
                                 RandomStream random)
    : stream_(&stream), extent_(extent), rotation_(random.fork(0).below(0, extent.tokens)), starts_{0} {
  std::vector<uint32_t> bounds = find_documents(stream, extent, end_of_text);
  const int64_t documents = std::ssize(bounds);
  bounds.push_back(static_cast<uint32_t>(extent.tokens));
  starts_.reserve(documents + 1);
  stored_starts_.reserve(documents);
  const Permutation order(documents, random.fork(1));
  for (int64_t i = 0; i < documents; ++i) {
    const int64_t document = order[i];
    stored_starts_.push_back(bounds[document]);
    starts_.push_back(starts_.back() + bounds[document + 1] - bounds[document]);
  }
}

void ShuffledSection::read(int64_t position, std::span<Token> out) const {
  for (position += rotation_; !out.empty();) {
    position %= extent_.tokens;
    const size_t document = std::upper_bound(starts_.begin(), starts_.end(), position) - starts_.begin() - 1;
    const int64_t count = std::min<int64_t>(std::ssize(out), starts_[document + 1] - position);
    stream_->read(extent_.first + stored_starts_[document] + position - starts_[document], out.first(count));
    position += count;
    out = out.subspan(count);
  }
}

}  // namespace gptsmith
