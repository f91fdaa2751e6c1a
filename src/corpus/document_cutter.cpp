#include "corpus/document_cutter.h"

#include "corpus/readers/string_helpers.h"
#include "text/tokenizer.h"

namespace gptsmith {
namespace {

constexpr std::string_view kLineEnds = "\r\n";

}  // namespace

void DocumentCutter::cut(DocumentBatch& batch) {
  cut_at_separators(batch);
  // The end may be the beginning of a separator.
  size_t settled = pending_.size() - std::min(pending_.size(), separator_.size());
  while (settled > 0 && (pending_[settled] & 0xC0) == 0x80) --settled;
  const std::string_view known = std::string_view(pending_).substr(0, settled);
  const size_t length = tokenizer_ != nullptr ? tokenizer_->streaming_cut(known) : streaming_cut(known);
  add(std::string_view(pending_).substr(0, length), batch);
  pending_.erase(0, length);
}

bool DocumentCutter::end_document(DocumentBatch& batch) {
  cut_at_separators(batch);
  add(without_trailing(pending_, separator_.empty() ? "" : kLineEnds), batch);
  pending_.clear();
  return std::exchange(is_started_, false);
}

bool DocumentCutter::end_document(std::string_view last_part, DocumentBatch& batch) {
  if (pending_.empty() && separator_.empty()) {
    add(last_part, batch);
    return std::exchange(is_started_, false);
  }
  pending_ += last_part;
  return end_document(batch);
}

void DocumentCutter::cut_at_separators(DocumentBatch& batch) {
  if (separator_.empty()) return;
  std::string_view rest = pending_;
  for (size_t at = rest.find(separator_); at != std::string_view::npos; at = rest.find(separator_)) {
    add(without_trailing(rest.substr(0, at), kLineEnds), batch);
    is_started_ = false;
    rest.remove_prefix(at + separator_.size());
  }
  pending_.erase(0, pending_.size() - rest.size());
}

void DocumentCutter::add(std::string_view text, DocumentBatch& batch) {
  if (!is_started_) {
    if (without_leading(text, kBlanks).empty() && text.size() <= kLongestStreamedPiece) return;
    if (!separator_.empty()) text = without_leading(text, kLineEnds);
    batch.starts.push_back(batch.text.size());
    is_started_ = true;
  }
  batch.text += text;
}

}  // namespace gptsmith
