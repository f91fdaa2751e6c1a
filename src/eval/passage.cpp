#include "eval/passage.h"

#include <algorithm>

namespace gptsmith {
namespace {

// A text's last token predicts nothing that is scored, so it never enters the model.
Passage shared_start_passage(std::span<const Token> start, std::span<const std::vector<Token>> endings) {
  Passage passage;
  passage.add_sequence(start);
  const auto prefix = static_cast<int32_t>(start.size());
  for (int64_t outcome = 0; outcome < std::ssize(endings); ++outcome) {
    const std::span<const Token> ending = endings[outcome];
    auto row = static_cast<int32_t>(passage.batch.size());
    passage.probes.push_back({prefix - 1, ending.front(), outcome});
    for (const Token target : ending.subspan(1)) passage.probes.push_back({row++, target, outcome});
    passage.add_sequence(ending.first(ending.size() - 1), prefix);
  }
  return passage;
}

}  // namespace

void Passage::add_sequence(std::span<const Token> tokens, int32_t prefix) {
  if (tokens.empty()) return;
  const auto length = static_cast<int32_t>(tokens.size());
  batch.sequences.push_back(
      {.begin = static_cast<int32_t>(batch.size()), .length = length, .prefix_length = prefix});
  batch.tokens.insert(batch.tokens.end(), tokens.begin(), tokens.end());
  for (int32_t i = 0; i < length; ++i) batch.positions.push_back(prefix + i);
}

void Passage::append(const Passage& other, int64_t first_outcome) {
  const auto shift = static_cast<int32_t>(batch.size());
  batch.tokens.insert(batch.tokens.end(), other.batch.tokens.begin(), other.batch.tokens.end());
  batch.positions.insert(batch.positions.end(), other.batch.positions.begin(), other.batch.positions.end());
  for (Sequence sequence : other.batch.sequences) {
    sequence.begin += shift;
    if (sequence.prefix_length > 0) sequence.prefix_begin += shift;
    batch.sequences.push_back(sequence);
  }
  for (const Probe& probe : other.probes) {
    probes.push_back({probe.row + shift, probe.target, probe.outcome + first_outcome});
  }
}

std::vector<Passage> continuation_passages(std::span<const Token> text, int64_t first_scored,
                                           int64_t context) {
  std::vector<Passage> passages;
  for (int64_t first = first_scored; first < std::ssize(text); first += context) {
    const int64_t end = std::min<int64_t>(first + context, std::ssize(text));
    const int64_t begin = std::max<int64_t>(0, end - 1 - context);
    Passage& passage = passages.emplace_back();
    passage.add_sequence(text.subspan(begin, end - 1 - begin));
    for (int64_t i = first; i < end; ++i)
      passage.probes.push_back({static_cast<int32_t>(i - 1 - begin), text[i]});
  }
  return passages;
}

std::vector<Passage> choice_passages(std::span<const Token> start,
                                     std::span<const std::vector<Token>> endings, int64_t context) {
  if (Passage shared = shared_start_passage(start, endings); shared.size() <= context)
    return {std::move(shared)};
  std::vector<Passage> passages;
  for (int64_t outcome = 0; outcome < std::ssize(endings); ++outcome) {
    std::vector<Token> text(start.begin(), start.end());
    text.insert(text.end(), endings[outcome].begin(), endings[outcome].end());
    for (const Passage& passage : continuation_passages(text, std::ssize(start), context)) {
      passages.emplace_back().append(passage, outcome);
    }
  }
  return passages;
}

}  // namespace gptsmith
