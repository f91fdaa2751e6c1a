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
  virtual std::string packing_report() const { return ""; }
};

// Text is shuffled in sections of at most this many tokens, which is what one shard holds by default.
constexpr int64_t kSectionTokens = 100'000'000;

std::unique_ptr<WindowSource> text_windows(const Dataset& dataset, Split split, const WindowOptions& options,
                                           int64_t section_tokens = kSectionTokens);
std::unique_ptr<WindowSource> chat_windows(const Dataset& dataset, Split split, const WindowOptions& options);

}  // namespace gptsmith
