#include "data/windows.h"

#include "data/window_source.h"

namespace gptsmith {

Windows::Windows(const Dataset& dataset, Split split, const WindowOptions& options)
    : source_(options.holds_pairs ? pair_windows(dataset, split, options)
              : dataset.is_chat() ? chat_windows(dataset, split, options)
                                  : text_windows(dataset, split, options)) {}

Windows::Windows(Windows&&) noexcept = default;
Windows& Windows::operator=(Windows&&) noexcept = default;
Windows::~Windows() = default;

int64_t Windows::per_epoch() const { return source_->per_epoch(); }

void Windows::read(int64_t index, const WindowSpans& window) const {
  const std::scoped_lock lock(*mutex_);
  source_->read(index / per_epoch(), index % per_epoch(), window);
}

std::string Windows::packing_report() const { return source_->packing_report(); }
std::optional<int64_t> Windows::longest_conversation() const { return source_->longest_conversation(); }

}  // namespace gptsmith
