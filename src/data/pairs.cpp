#include "data/pairs.h"

#include "core/error.h"
#include "core/units.h"
#include "data/window_source.h"

namespace gptsmith {
namespace {

class PairWindows final : public WindowSource {
 public:
  PairWindows(const Dataset& dataset, Split split, const WindowOptions& options)
      : pairs_(dataset, split, options.context / 2), options_(options) {
    if (pairs_.size() == 0) {
      throw InputError(
          "the {} split of {} has no pair whose replies begin within a context of {} tokens. Raise "
          "[[context]]",
          name_of(split), dataset.folder().string(), options.context / 2);
    }
    for (int64_t index = 0; index < pairs_.size(); ++index)
      items_.push_back({index, static_cast<int32_t>(pairs_.tokens_in(index) - 2)});
    pack(items_, options.context);
  }

  int64_t per_epoch() const override { return items_.back().window + 1; }

  void read(int64_t epoch, int64_t index, const WindowSpans& window) override {
    int64_t filled = 0;
    for (const PackedItem& item : items_in(items_, options_, epoch, index)) {
      if (window.pairs != nullptr) window.pairs->push_back({item.first, filled});
      for (const auto& [tokens, reply_start] : pairs_.read(item.first)) {
        for (int32_t i = 0; i + 1 < std::ssize(tokens); ++i, ++filled) {
          window.tokens[filled] = tokens[i];
          window.targets[filled] = i + 1 >= reply_start ? tokens[i + 1] : kUnscoredTarget;
          window.positions[filled] = i;
        }
      }
    }
    pad(window, filled, options_.context / 2);
  }

  std::string packing_report() const override {
    return fmt::format(
        "{} pairs packed into {} windows of {} tokens; {} cut to fit, {} left out because the prompt fills "
        "the context",
        format_count(pairs_.size()), format_count(per_epoch()), options_.context, format_count(pairs_.cut()),
        format_count(pairs_.dropped()));
  }

 private:
  Pairs pairs_;
  WindowOptions options_;
  std::vector<PackedItem> items_;
};

}  // namespace

Pairs::Pairs(const Dataset& dataset, Split split, int64_t context)
    : tokens_(dataset.files(), dataset.manifest().shards, split, dataset.vocab_size()) {
  const TokenStream marks(dataset.files(), dataset.manifest().marks, split, kMarkCount);
  if (marks.size() != tokens_.size())
    throw InputError("{} has not one mark for each token. Prepare the data again", dataset.folder().string());
  std::array<Extent, 2> pair{};
  size_t side = 0;
  const auto finish = [&] {
    if (pair[0].length == 0) return;
    const bool is_long = pair[0].length > context || pair[1].length > context;
    for (Extent& text : pair) text.length = std::min(text.length, context);
    const bool fits = std::ranges::all_of(
        pair, [](const Extent& text) { return text.reply_start > 0 && text.reply_start < text.length; });
    if (fits) pairs_.push_back(pair);
    cut_ += fits && is_long ? 1 : 0;
    dropped_ += fits ? 0 : 1;
    pair = {};
  };
  marks.scan(0, marks.size(), [&](int64_t position, std::span<const Token> block) {
    for (const Token mark : block) {
      if (mark == kConversationStart) finish();
      if (mark >= kConversationStart) {
        side = mark == kRejectedStart ? 1 : 0;
        pair.at(side) = {.first = position};
      }
      Extent& text = pair.at(side);
      if (mark == kScored && text.reply_start == 0) text.reply_start = text.length;
      ++text.length;
      ++position;
    }
  });
  finish();
}

Pair Pairs::read(int64_t index) const {
  Pair pair;
  for (size_t side = 0; const Extent& text : pairs_[index]) {
    pair.at(side) = {std::vector<Token>(text.length), text.reply_start};
    tokens_.read(text.first, pair.at(side++).tokens);
  }
  return pair;
}

std::unique_ptr<WindowSource> pair_windows(const Dataset& dataset, Split split,
                                           const WindowOptions& options) {
  return std::make_unique<PairWindows>(dataset, split, options);
}

}  // namespace gptsmith
