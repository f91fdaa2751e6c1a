#include "eval/likelihood.h"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "data/windows.h"
#include "eval/statistics.h"

namespace gptsmith {
namespace {

Report loss_report(std::span<const Outcome> outcomes) {
  double tokens = 0;
  for (const Outcome& outcome : outcomes) tokens += outcome.tokens;
  const Figure loss = per_token("loss", outcomes, &Outcome::loss);
  return {.unit = "tokens",
          .count = static_cast<int64_t>(tokens),
          .figures = {loss, exponential("perplexity", loss)}};
}

// The tokens that mark documents and turns are no text.
double text_bytes(const Tokenizer& tokenizer, Token token) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (token == vocabulary.end_of_text || token == vocabulary.start_of_text) return 0;
  if (std::ranges::binary_search(vocabulary.specials, token) &&
      std::ranges::count(vocabulary.added, token, &AddedToken::id) == 0)
    return 0;
  return token < tokenizer.vocab_size() ? static_cast<double>(tokenizer.token_bytes(token).size()) : 0;
}

class LossTask final : public Task {
 public:
  // A split that is shorter than the context is still worth scoring.
  LossTask(const Dataset& dataset, Split split, int64_t context, std::optional<int64_t> limit)
      : context_(std::min(context, dataset.tokens(split) - 1)),
        windows_(dataset, split, {.context = context_, .shuffle = false}),
        count_(limit ? std::min(windows_.per_epoch(), (*limit - 1) / context_ + 1) : windows_.per_epoch()) {}

  std::string procedure() const override {
    return fmt::format("{} of {} windows of {} tokens", count_, windows_.per_epoch(), context_);
  }

  int64_t items() const override { return count_; }

  std::vector<Passage> passages(int64_t item) const override {
    Passage passage{.batch = Batch::blank(1, context_)};
    Batch& batch = passage.batch;
    const int64_t all = windows_.per_epoch();
    const int64_t window = item * (all / count_) + item * (all % count_) / count_;  // Evenly spread.
    windows_.read(window, {batch.tokens, batch.targets, batch.positions});
    for (int32_t row = 0; row < context_; ++row) {
      if (batch.targets[row] != kUnscoredTarget) passage.probes.push_back({row, batch.targets[row]});
    }
    if (passage.probes.empty()) return {};
    // Padding follows the last scored token, and need not be computed.
    batch.tokens.resize(passage.probes.back().row + 1);
    batch.positions.resize(batch.tokens.size());
    batch.targets.clear();
    batch.find_sequences();
    return {std::move(passage)};
  }

  Report report(std::span<const Outcome> outcomes) const override { return loss_report(outcomes); }

 private:
  int64_t context_;
  Windows windows_;
  int64_t count_;
};

// A deque's blocks and their table add a sixteenth.
int64_t held_bytes_of(int64_t tokens, int64_t windows) {
  return tokens * int64_t{sizeof(Token)} * 17 / 16 + 2 * windows * int64_t{sizeof(double)};
}

class PerplexityTask final : public Task {
 public:
  PerplexityTask(std::deque<Token> tokens, const Tokenizer& tokenizer, int64_t context, int64_t stride)
      : tokens_(std::move(tokens)), context_(context), stride_(stride) {
    for (int64_t item = 0; first_scored(item) < std::ssize(tokens_); ++item) {
      double& bytes = bytes_.emplace_back();
      for (int64_t i = first_scored(item); i < first_scored(item + 1); ++i)
        bytes += text_bytes(tokenizer, tokens_[i]);
    }
  }

  std::string procedure() const override {
    return fmt::format("every token but the first, in windows of {} with a stride of {}", context_, stride_);
  }

  int64_t items() const override { return std::ssize(bytes_); }

  std::vector<Passage> passages(int64_t item) const override {
    const int64_t begin = item * stride_;
    const std::vector<Token> window(tokens_.begin() + begin, tokens_.begin() + first_scored(item + 1));
    return continuation_passages(window, first_scored(item) - begin, context_);
  }

  Report report(std::span<const Outcome> outcomes) const override {
    std::vector<double> bits;
    for (const Outcome& outcome : outcomes) bits.push_back(outcome.loss / std::numbers::ln2);
    Report report = loss_report(outcomes);
    report.figures.push_back(ratio("bits_per_byte", bits, bytes_));
    return report;
  }

 private:
  int64_t held_bytes() const override { return held_bytes_of(std::ssize(tokens_), items()); }

  int64_t first_scored(int64_t item) const {
    return item == 0 ? 1 : std::min<int64_t>(1 + context_ + (item - 1) * stride_, std::ssize(tokens_));
  }

  std::deque<Token> tokens_;
  int64_t context_;
  int64_t stride_;
  std::vector<double> bytes_;  // Of each window's scored tokens.
};

}  // namespace

std::unique_ptr<Task> loss_task(const Dataset& dataset, Split split, int64_t context,
                                std::optional<int64_t> limit) {
  return std::make_unique<LossTask>(dataset, split, context, limit);
}

double scored_bytes(const Task& task, const Tokenizer& tokenizer) {
  double bytes = 0;
  for (int64_t item = 0; item < task.items(); ++item) {
    for (const Passage& passage : task.passages(item)) {
      for (const Probe& probe : passage.probes) bytes += text_bytes(tokenizer, probe.target);
    }
  }
  return bytes;
}

std::unique_ptr<Task> perplexity_task(std::deque<Token> tokens, const Tokenizer& tokenizer, int64_t context,
                                      int64_t stride) {
  return std::make_unique<PerplexityTask>(std::move(tokens), tokenizer, context, stride);
}

int64_t perplexity_task_bytes(int64_t tokens, int64_t stride) {
  const int64_t windows = divide_up(tokens, stride);
  return held_bytes_of(tokens, windows) + windows * Task::kBytesPerOutcome;
}

}  // namespace gptsmith
