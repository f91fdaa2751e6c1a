// The kinds of data behind Windows.
#pragma once

#include <memory>
#include <string>

#include "data/windows.h"

namespace gptsmith {

// Only one thread at a time calls read.
class WindowSource {
 public:
  virtual ~WindowSource() = default;
  virtual int64_t per_epoch() const = 0;
  virtual void read(int64_t epoch, int64_t index, const WindowSpans& window) = 0;
  virtual std::optional<int64_t> longest_conversation() const { return std::nullopt; }
  virtual std::string packing_report() const { return ""; }
};

// Text is shuffled in sections of at most this many tokens, which is what one shard holds by default.
constexpr int64_t kSectionTokens = 100'000'000;

std::unique_ptr<WindowSource> text_windows(const Dataset& dataset, Split split, const WindowOptions& options,
                                           int64_t section_tokens = kSectionTokens);
std::unique_ptr<WindowSource> chat_windows(const Dataset& dataset, Split split, const WindowOptions& options);
std::unique_ptr<WindowSource> pair_windows(const Dataset& dataset, Split split, const WindowOptions& options);

// A conversation or a pair, which must lie within one window.
struct PackedItem {
  int64_t first = 0;   // What orders the items in their files.
  int32_t length = 0;  // In inputs. A conversation's last token is only a target.
  int32_t window = 0;
};

// Gives each item a window, and sorts them by that.
void pack(std::vector<PackedItem>& items, int64_t context);
// The items of one window of an epoch.
std::span<const PackedItem> items_in(std::span<const PackedItem> items, const WindowOptions& options,
                                     int64_t epoch, int64_t index);
// Fills the rest of a window with sequences of at most `longest` tokens, in which nothing is scored.
void pad(const WindowSpans& window, int64_t filled, int64_t longest);

}  // namespace gptsmith
