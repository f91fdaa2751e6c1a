// Windows of whole conversations. They are packed once, and each epoch reorders the windows.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/error.h"
#include "core/units.h"
#include "data/permutation.h"
#include "data/token_stream.h"
#include "data/window_source.h"

namespace gptsmith {
namespace {

struct PackedConversation {
  int64_t first = 0;
  int32_t length = 0;  // In inputs. The conversation's last token is only a target.
  int32_t window = 0;
};

struct Census {
  std::vector<PackedConversation> kept;
  int64_t cut = 0;
  int64_t dropped = 0;
};

// A conversation ends with the last scored token that the context reaches.
Census find_conversations(const TokenStream& marks, int64_t context) {
  Census census;
  PackedConversation current;
  bool is_too_long = false;
  const auto finish = [&] {
    if (current.length > 0) census.kept.push_back(current);
    if (is_too_long) ++(current.length > 0 ? census.cut : census.dropped);
    is_too_long = false;
  };
  marks.scan(0, marks.size(), [&](int64_t position, std::span<const Token> block) {
    for (const Token mark : block) {
      if (mark == kConversationStart) {
        finish();
        current = {.first = position};
      } else if (mark == kScored) {
        is_too_long = position - current.first > context;
        if (!is_too_long) current.length = static_cast<int32_t>(position - current.first);
      }
      ++position;
    }
  });
  finish();
  return census;
}

// Best fit, longest first, which leaves very little padding. Sorts the conversations by window.
void pack(std::vector<PackedConversation>& conversations, int64_t context) {
  std::ranges::sort(conversations, {}, [](const auto& one) { return std::pair(-one.length, one.first); });
  std::map<int64_t, std::vector<int32_t>> windows_by_room;
  int32_t windows = 0;
  for (PackedConversation& conversation : conversations) {
    int64_t room = context;
    const auto fitting = windows_by_room.lower_bound(conversation.length);
    if (fitting == windows_by_room.end()) {
      conversation.window = windows++;
    } else {
      room = fitting->first;
      conversation.window = fitting->second.back();
      fitting->second.pop_back();
      if (fitting->second.empty()) windows_by_room.erase(fitting);
    }
    windows_by_room[room - conversation.length].push_back(conversation.window);
  }
  std::ranges::sort(conversations, {},
                    [](const auto& one) { return std::tuple(one.window, -one.length, one.first); });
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
    if (options_.shuffle)
      index = Permutation(per_epoch(), RandomStream(options_.seed, Purpose::data_order).fork(epoch))[index];
    auto conversation = std::partition_point(census_.kept.begin(), census_.kept.end(),
                                             [&](const auto& other) { return other.window < index; });
    int64_t filled = 0;
    for (; conversation != census_.kept.end() && conversation->window == index; ++conversation) {
      tokens_.read(conversation->first, std::span(token_buffer_).first(conversation->length + 1));
      marks_.read(conversation->first, std::span(mark_buffer_).first(conversation->length + 1));
      for (int32_t i = 0; i < conversation->length; ++i, ++filled) {
        window.tokens[filled] = token_buffer_[i];
        window.targets[filled] = mark_buffer_[i + 1] == kScored ? token_buffer_[i + 1] : kUnscoredTarget;
        window.positions[filled] = i;
      }
    }
    // The padding is a sequence of its own, with nothing scored.
    std::fill(window.tokens.begin() + filled, window.tokens.end(), window.tokens[0]);
    std::fill(window.targets.begin() + filled, window.targets.end(), kUnscoredTarget);
    std::iota(window.positions.begin() + filled, window.positions.end(), 0);
  }

  std::string packing_report() const override {
    double used = 0;
    for (const PackedConversation& conversation : census_.kept) used += conversation.length;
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
