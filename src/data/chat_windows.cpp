// Windows of whole conversations.
#include "core/error.h"
#include "core/units.h"
#include "data/token_stream.h"
#include "data/window_source.h"

namespace gptsmith {
namespace {

struct Census {
  std::vector<PackedItem> kept;
  int64_t cut = 0;
  int64_t dropped = 0;
};

// A conversation ends with the last scored token that the context reaches.
Census find_conversations(const TokenStream& marks, int64_t context) {
  Census census;
  PackedItem current;
  bool is_too_long = false;
  bool is_rejected = false;
  const auto finish = [&] {
    if (current.length > 0) census.kept.push_back(current);
    if (is_too_long) ++(current.length > 0 ? census.cut : census.dropped);
    is_too_long = false;
  };
  marks.scan(0, marks.size(), [&](int64_t position, std::span<const Token> block) {
    for (const Token mark : block) {
      if (mark >= kConversationStart) {
        finish();
        is_rejected = mark == kRejectedStart;
        current = {.first = position};
      } else if (mark == kScored && !is_rejected) {
        is_too_long = position - current.first > context;
        if (!is_too_long) current.length = static_cast<int32_t>(position - current.first);
      }
      ++position;
    }
  });
  finish();
  return census;
}

class ChatWindows final : public WindowSource {
 public:
  ChatWindows(const Dataset& dataset, Split split, const WindowOptions& options)
      : tokens_(dataset.files(), dataset.manifest().shards, split, dataset.vocab_size()),
        marks_(dataset.files(), dataset.manifest().marks, split, kMarkCount),
        options_(options),
        census_(find_conversations(marks_, options.context)),
        token_buffer_(options.context + 1),
        mark_buffer_(options.context + 1) {
    if (marks_.size() != tokens_.size())
      throw InputError("{} has not one mark for each token. Prepare the data again",
                       dataset.folder().string());
    if (census_.kept.empty()) {
      throw InputError(
          "the {} split of {} has no conversation whose reply begins within a context of {} tokens",
          name_of(split), dataset.folder().string(), options.context);
    }
    pack(census_.kept, options.context);
  }

  int64_t per_epoch() const override { return census_.kept.back().window + 1; }

  void read(int64_t epoch, int64_t index, const WindowSpans& window) override {
    int64_t filled = 0;
    for (const PackedItem& conversation : items_in(census_.kept, options_, epoch, index)) {
      tokens_.read(conversation.first, std::span(token_buffer_).first(conversation.length + 1));
      marks_.read(conversation.first, std::span(mark_buffer_).first(conversation.length + 1));
      for (int32_t i = 0; i < conversation.length; ++i, ++filled) {
        window.tokens[filled] = token_buffer_[i];
        window.targets[filled] = mark_buffer_[i + 1] == kScored ? token_buffer_[i + 1] : kUnscoredTarget;
        window.positions[filled] = i;
      }
    }
    pad(window, filled, options_.context);
  }

  std::optional<int64_t> longest_conversation() const override {
    return std::ranges::max(census_.kept, {}, &PackedItem::length).length;
  }

  std::string packing_report() const override {
    double used = 0;
    for (const PackedItem& conversation : census_.kept) used += conversation.length;
    return fmt::format(
        "{} conversations packed into {} windows of {} tokens, {:.1f}% full; {} cut to fit, {} dropped "
        "because no reply begins within the context",
        format_count(std::ssize(census_.kept)), format_count(per_epoch()), options_.context,
        100 * used / static_cast<double>(per_epoch() * options_.context), format_count(census_.cut),
        format_count(census_.dropped));
  }

 private:
  TokenStream tokens_;
  TokenStream marks_;
  WindowOptions options_;
  Census census_;
  std::vector<Token> token_buffer_;
  std::vector<Token> mark_buffer_;
};

}  // namespace

std::unique_ptr<WindowSource> chat_windows(const Dataset& dataset, Split split,
                                           const WindowOptions& options) {
  return std::make_unique<ChatWindows>(dataset, split, options);
}

}  // namespace gptsmith
