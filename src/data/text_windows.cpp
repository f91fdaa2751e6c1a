// Windows of running text. A window is context + 1 tokens, and shares its last with the next window's first.
//
// The split's tokens are one sequence, however many files hold them, so no token is lost between shards. The
// sequence is divided into equal sections of whole windows. Each epoch reorders the sections, the documents
// within each section, and the windows that are then cut from it.
#include <algorithm>
#include <future>
#include <map>
#include <numeric>

#include "core/error.h"
#include "core/units.h"
#include "data/permutation.h"
#include "data/shuffled_section.h"
#include "data/window_source.h"

namespace gptsmith {
namespace {

// A smaller section is indexed sooner than a thread is worth starting.
constexpr int64_t kPrefetchedSectionTokens = 1'000'000;

class TextWindows final : public WindowSource {
 public:
  TextWindows(const Dataset& dataset, Split split, const WindowOptions& options, int64_t section_tokens)
      : stream_(dataset.files(), dataset.manifest().shards, split, dataset.vocab_size()),
        options_(options),
        end_of_text_(dataset.manifest().end_of_text),
        windows_((stream_.size() - 1) / options.context),
        sections_(std::min(windows_, divide_up(stream_.size(), section_tokens))),
        buffer_(options.context + 1) {
    if (windows_ < 1) {
      throw InputError(
          "the {} split of {} has {} tokens, too short for one window: a context of {} needs {}. Use more "
          "text or a shorter [[context]]",
          name_of(split), dataset.folder().string(), format_count(stream_.size()), options.context,
          format_count(options.context + 1));
    }
  }

  int64_t per_epoch() const override { return windows_; }

  void read(int64_t epoch, int64_t index, const WindowSpans& window) override {
    if (options_.shuffle) {
      read_shuffled(epoch, index);
    } else {
      stream_.read(index * options_.context, buffer_);
    }
    std::copy(buffer_.begin(), buffer_.end() - 1, window.tokens.begin());
    std::copy(buffer_.begin() + 1, buffer_.end(), window.targets.begin());
    std::iota(window.positions.begin(), window.positions.end(), 0);
  }

 private:
  // A visit is one section in one epoch. They are numbered in the order of reading, on through the epochs.
  int64_t section_of(int64_t visit) const {
    return Permutation(sections_, random_of_epoch(visit / sections_).fork(0))[visit % sections_];
  }
  RandomStream random_of_epoch(int64_t epoch) const {
    return RandomStream(options_.seed, Purpose::data_order).fork(epoch);
  }
  RandomStream random_of_visit(int64_t visit) const {
    return random_of_epoch(visit / sections_).fork(1 + visit % sections_);
  }
  int64_t first_window(int64_t section) const {
    return section * (windows_ / sections_) + std::min(section, windows_ % sections_);
  }

  void read_shuffled(int64_t epoch, int64_t index) {
    if (epoch != epoch_) start_epoch(epoch);
    const int64_t turn =
        std::upper_bound(turn_starts_.begin(), turn_starts_.end(), index) - turn_starts_.begin() - 1;
    const int64_t visit = epoch * sections_ + turn;
    const Permutation order(turn_starts_[turn + 1] - turn_starts_[turn], random_of_visit(visit).fork(0));
    shuffled(visit).read(order[index - turn_starts_[turn]] * options_.context, buffer_);
  }

  void start_epoch(int64_t epoch) {
    epoch_ = epoch;
    turn_starts_.assign(1, 0);
    for (int64_t turn = 0; turn < sections_; ++turn) {
      const int64_t section = section_of(epoch * sections_ + turn);
      turn_starts_.push_back(turn_starts_.back() + first_window(section + 1) - first_window(section));
    }
  }

  // Keeps the visit before this one, which a step may still need, and starts on the next in the background.
  const ShuffledSection& shuffled(int64_t visit) {
    std::erase_if(visits_, [&](const auto& entry) { return std::abs(entry.first - visit) > 1; });
    const ShuffledSection& section = begin_visit(visit, std::launch::deferred).get();
    if (stream_.size() / sections_ >= kPrefetchedSectionTokens)
      begin_visit(visit + 1, std::launch::async | std::launch::deferred);
    return section;
  }

  const std::shared_future<ShuffledSection>& begin_visit(int64_t visit, std::launch policy) {
    std::shared_future<ShuffledSection>& future = visits_[visit];
    if (!future.valid())
      future = std::async(policy, with_current_sink([this, visit] { return shuffle(visit); }));
    return future;
  }

  // The last section takes the tokens that fill no window, so that each epoch leaves out different ones.
  ShuffledSection shuffle(int64_t visit) const {
    const int64_t section = section_of(visit);
    const int64_t first = first_window(section) * options_.context;
    const int64_t end =
        section + 1 == sections_ ? stream_.size() : first_window(section + 1) * options_.context + 1;
    return {stream_, {first, end - first}, end_of_text_, random_of_visit(visit).fork(1)};
  }

  TokenStream stream_;
  WindowOptions options_;
  std::optional<Token> end_of_text_;
  int64_t windows_;
  int64_t sections_;
  std::vector<Token> buffer_;
  int64_t epoch_ = -1;
  std::vector<int64_t> turn_starts_;  // In epoch_, the index of the first window of each visit, and the end.
  std::map<int64_t, std::shared_future<ShuffledSection>> visits_;  // Last, so that its threads end first.
};

}  // namespace

std::unique_ptr<WindowSource> text_windows(const Dataset& dataset, Split split, const WindowOptions& options,
                                           int64_t section_tokens) {
  return std::make_unique<TextWindows>(dataset, split, options, section_tokens);
}

}  // namespace gptsmith
