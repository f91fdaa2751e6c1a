#include "infer/reading.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/progress.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr int64_t kLogitRows = 64;  // At a time.

using LogitsVisitor = std::function<void(std::span<const float>)>;

std::vector<Token> tokens_to_read(LoadedModel& model, std::string_view text) {
  if (std::ssize(text) > kMostScoredBytes)
    throw InputError("[[text]] is over the limit of {}. `eval` takes more", format_bytes(kMostScoredBytes));
  std::vector<Token> tokens = model.tokenizer().encode_start(text);
  if (text.empty() || tokens.empty()) throw InputError("[[text]] is empty");
  return tokens;
}

std::vector<Token> tokens_in_context(LoadedModel& model, std::string_view text) {
  std::vector<Token> tokens = tokens_to_read(model, text);
  if (const int64_t context = model.files().config().context; std::ssize(tokens) > context)
    throw InputError("[[text]] has {} tokens, and the model reads only {} at once", tokens.size(), context);
  return tokens;
}

// `most` is as in RowCount.
Buffer hidden_states_for(const Model& model, std::span<const Token> tokens, int64_t most) {
  Batch batch = Batch::blank(1, std::ssize(tokens));
  batch.tokens.assign(tokens.begin(), tokens.end());
  return model.hidden_states(DeviceBatch(model.backend(), model.arena(), batch, most));
}

void visit_logits(const Model& model, const ConstTensor& hidden, const LogitsVisitor& visit) {
  std::vector<float> values(std::min(kLogitRows, hidden.rows) * padded_vocab(model.config().vocab));
  for (int64_t first = 0; first < hidden.rows; first += kLogitRows) {
    const Buffer logits =
        model.logits(hidden.slice_rows(first, std::min(kLogitRows, hidden.rows - first)), kLogitRows);
    model.backend().download(logits, values.data());
    for (int64_t row = 0; row < logits.rows; ++row)
      visit(std::span(values).subspan(row * logits.columns, model.config().vocab));
  }
}

// With room to read that many tokens at once.
Model ready_for(LoadedModel& model, int64_t tokens) {
  return model.exact_for([&](const Model& stand_in) {
    const Buffer hidden = hidden_states_for(stand_in, std::vector<Token>(tokens), tokens);
    stand_in.logits(hidden.slice_rows(0, std::min(kLogitRows, tokens)), kLogitRows);
  });
}

void add_scores(std::span<const float> logits, int64_t top, int64_t known_tokens, TextScores& scores) {
  const float highest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  if (!std::isfinite(total)) throw InputError("the model's logits are not finite");
  const auto logprob_of = [&](Token token) {
    return static_cast<float>(logits[token] - highest - std::log(total));
  };
  scores.logprobs.push_back(logprob_of(scores.ids[scores.logprobs.size() + 1]));
  if (top == 0) return;
  std::vector<Token> order(known_tokens);
  std::iota(order.begin(), order.end(), 0);
  const auto last = order.begin() + std::min(top, known_tokens);
  std::ranges::partial_sort(order, last, {}, [&](Token token) { return std::pair(-logits[token], token); });
  std::vector<Rival>& rivals = scores.top.emplace_back();
  for (auto token = order.begin(); token != last; ++token) rivals.push_back({*token, logprob_of(*token)});
}

}  // namespace

TextScores score_text(LoadedModel& model, std::string_view text, int64_t top) {
  TextScores scores{.ids = tokens_to_read(model, text)};
  const int64_t scored = std::ssize(scores.ids) - 1;
  if (scored == 0) return scores;
  const int64_t window = std::min(scored, model.files().config().usual_context());
  const Model ready = ready_for(model, window);
  Progress progress("scoring", scored, Progress::Unit::items);
  for (int64_t done = 0; done < scored; done = std::ssize(scores.logprobs)) {
    const int64_t end = done == 0 ? window : std::min(scored, done + divide_up(window, 2));
    const Buffer hidden =
        hidden_states_for(ready, std::span(scores.ids).subspan(end - window, window), window);
    visit_logits(ready, hidden.slice_rows(window - (end - done), end - done),
                 [&](std::span<const float> logits) {
                   add_scores(logits, top, model.tokenizer().vocab_size(), scores);
                 });
    progress.advance(end - done);
  }
  return scores;
}

TokenMatrix logits_of(LoadedModel& model, std::string_view text) {
  const std::vector<Token> tokens = tokens_in_context(model, text);
  TokenMatrix matrix{std::ssize(tokens), model.files().config().vocab};
  matrix.values.reserve(matrix.rows * matrix.columns);
  const Model ready = ready_for(model, matrix.rows);
  visit_logits(ready, hidden_states_for(ready, tokens, matrix.rows), [&](std::span<const float> logits) {
    matrix.values.insert(matrix.values.end(), logits.begin(), logits.end());
  });
  return matrix;
}

TokenMatrix hidden_states_of(LoadedModel& model, std::string_view text) {
  const std::vector<Token> tokens = tokens_in_context(model, text);
  const Model ready = ready_for(model, std::ssize(tokens));
  const Buffer hidden = hidden_states_for(ready, tokens, 0);
  std::vector<std::byte> stored(hidden.bytes());
  ready.backend().download(hidden, stored.data());
  TokenMatrix matrix{hidden.rows, hidden.columns, std::vector<float>(hidden.count())};
  convert(hidden.dtype, stored.data(), DType::f32, matrix.values.data(), hidden.count());
  return matrix;
}

}  // namespace gptsmith
