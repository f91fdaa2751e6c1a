// The windows that a model trains or is evaluated on, and their order.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace gptsmith {

struct WindowOptions {
  int64_t context = 0;
  uint64_t seed = 0;
  bool shuffle = true;  // Otherwise every epoch is in file order.
  // For preferences: a window holds whole pairs, and a sequence is at most half of it. Otherwise only the
  // chosen conversations are read.
  bool holds_pairs = false;
};

struct PairPlace {
  int64_t index = 0;  // Among the split's Pairs.
  int64_t first = 0;  // In the window.
};

// Each span has `context` elements.
struct WindowSpans {
  std::span<int32_t> tokens;
  std::span<int32_t> targets;               // The next token, or kUnscoredTarget.
  std::span<int32_t> positions;             // From 0; they restart with each packed conversation.
  std::vector<PairPlace>* pairs = nullptr;  // Optional: the window's are added.
};

constexpr int32_t kUnscoredTarget = -1;

class WindowSource;

// Window `index` is a pure function of the data, the options and `index`, which counts on through the epochs.
// Stored runs depend on this order: never change it.
class Windows {
 public:
  // Throws InputError if the split is too short for one window. Keeps no reference to `dataset`.
  Windows(const Dataset& dataset, Split split, const WindowOptions& options);
  Windows(Windows&&) noexcept;
  Windows& operator=(Windows&&) noexcept;
  ~Windows();

  int64_t per_epoch() const;

  // Any thread may call this, with any index. Ascending order is the fastest.
  void read(int64_t index, const WindowSpans& window) const;

  // For chat data, a line for the user: how many conversations were packed, cut and dropped. Otherwise empty.
  std::string packing_report() const;
  // In tokens, if the windows hold conversations.
  std::optional<int64_t> longest_conversation() const;

 private:
  std::unique_ptr<WindowSource> source_;
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
};

}  // namespace gptsmith
