#include "infer/decoder.h"

#include <algorithm>

namespace gptsmith {
namespace {

// Long texts go through the model in pieces of this many tokens, which bounds the activations.
constexpr int64_t kPieceTokens = 512;

}  // namespace

Decoder::Decoder(const Gpt2& model, int64_t most_streams, int64_t capacity)
    : model_(model),
      capacity_(capacity),
      cache_(model.backend().traits(), model.arena(), model.config(), most_streams, capacity),
      windows_(1) {}

void Decoder::read(std::span<const Token> tokens) {
  make_room(std::ssize(tokens));
  windows_[0].insert(windows_[0].end(), tokens.begin(), tokens.end());
  catch_up();
}

void Decoder::branch(int64_t streams) {
  cache_.branch(model_.backend(), streams);
  windows_.resize(streams, std::vector(windows_[0]));
  const std::vector<float> shared = logits_;
  for (int64_t stream = 1; stream < streams; ++stream)
    logits_.insert(logits_.end(), shared.begin(), shared.end());
}

void Decoder::advance(std::span<const Token> tokens) {
  make_room(1);
  for (size_t stream = 0; stream < windows_.size(); ++stream) windows_[stream].push_back(tokens[stream]);
  catch_up();
}

void Decoder::rewind(int64_t length) {
  for (std::vector<Token>& window : windows_) window.resize(length);
  cache_.set_length(length);
}

std::span<const float> Decoder::logits(int64_t stream) const {
  const int64_t vocab = model_.config().vocab;
  return std::span(logits_).subspan(stream * padded_vocab(vocab), vocab);
}

void Decoder::make_room(int64_t tokens) {
  const int64_t length = std::ssize(windows_[0]);
  if (length + tokens <= capacity_) return;
  const int64_t kept = std::min({length, capacity_ * 3 / 4, capacity_ - tokens});
  for (std::vector<Token>& window : windows_) window.erase(window.begin(), window.end() - kept);
  cache_.set_length(0);
}

void Decoder::catch_up() {
  const int64_t piece = std::max<int64_t>(1, kPieceTokens / cache_.streams());
  while (const int64_t missing = std::ssize(windows_[0]) - cache_.length()) {
    run_piece(std::min(missing, piece), missing <= piece);
  }
}

void Decoder::run_piece(int64_t length, bool wants_logits) {
  Backend& backend = model_.backend();
  Arena& arena = model_.arena();
  Batch batch;
  std::vector<int32_t> last_rows;
  for (const std::vector<Token>& window : windows_) {
    for (int64_t position = cache_.length(); position < cache_.length() + length; ++position) {
      batch.tokens.push_back(window[position]);
      batch.positions.push_back(static_cast<int32_t>(position));
    }
    last_rows.push_back(static_cast<int32_t>(batch.size() - 1));
  }
  const Buffer hidden = model_.hidden_states(DeviceBatch(backend, arena, batch), &cache_);
  if (!wants_logits) return;

  const Buffer last = arena.take(hidden.dtype, cache_.streams(), hidden.columns);
  backend.run(GatherRows{.input = hidden, .indices = upload_indices(backend, arena, last_rows), .out = last});
  const Buffer logits = model_.logits(last);
  logits_.resize(logits.count());
  backend.download(logits, logits_.data());
}

void Decoder::rehearse(const Gpt2& model, int64_t streams, int64_t capacity) {
  Decoder decoder(model, streams, capacity);
  const std::vector<Token> blank(std::max(streams, capacity));
  decoder.read(std::span(blank).first(capacity));
  decoder.branch(streams);
  decoder.advance(blank);  // The window is full, so this slides it.
  decoder.windows_.assign(streams, std::vector<Token>(capacity));
  decoder.cache_.set_length(capacity - 1);
  decoder.catch_up();
}

}  // namespace gptsmith
