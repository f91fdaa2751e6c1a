#include <algorithm>
#include <cmath>

#include "core/units.h"
#include "corpus/splits.h"

namespace gptsmith {
namespace {

// The place in `within` that is nearest to `position` and at which the stream holds `value`.
std::optional<int64_t> nearest_place_of(Token value, const TokenStream& stream, int64_t position,
                                        TokenRange within) {
  std::optional<int64_t> nearest;
  stream.scan(within.start, within.size(), [&](int64_t start, std::span<const Token> block) {
    for (auto at = block.begin(); (at = std::find(at, block.end(), value)) != block.end(); ++at) {
      const int64_t place = start + (at - block.begin());
      if (!nearest || std::abs(place - position) < std::abs(*nearest - position)) nearest = place;
    }
  });
  return nearest;
}

class SplitCutter {
 public:
  SplitCutter(const PrepareSettings& settings, const Tokenizer& tokenizer, PrepareOutput& output)
      : is_chat_(settings.corpus.chat),
        start_value_(is_chat_ ? Token{kConversationStart} : tokenizer.end_of_text().value_or(-1)),
        stream_(is_chat_ ? output.marks.written() : output.tokens.written()) {}

  // About the last `wanted` tokens of `whole`. They start with a document if that changes their number by at
  // most a quarter, and always with a conversation. There are none if a long last conversation would turn the
  // smaller split into the larger.
  TokenRange end_of(TokenRange whole, int64_t wanted) const {
    const int64_t exact = whole.end - wanted;
    if (wanted <= 0) return {whole.end, whole.end};
    const int64_t reach = is_chat_ ? whole.size() : wanted / 4;
    const TokenRange within{std::max(whole.start + 1, exact - reach), std::min(whole.end, exact + reach + 1)};
    const int64_t start =
        nearest_place_of(start_value_, stream_, exact, within).value_or(is_chat_ ? whole.end : exact);
    const bool takes_most = is_chat_ && 2 * (whole.end - start) > whole.size() && 2 * wanted < whole.size();
    return {takes_most ? whole.end : start, whole.end};
  }

  TokenRange start_of_all(int64_t wanted) const {
    const int64_t total = stream_.size();
    const int64_t end = is_chat_ && wanted < total
                            ? nearest_place_of(start_value_, stream_, wanted, {1, total}).value_or(total)
                            : wanted;
    if (end < total) return {0, end};
    throw InputError("[[val-first={}]] leaves nothing to train on: there are {} tokens{}", wanted,
                     format_count(total), wanted < total ? ", in one conversation" : "");
  }

 private:
  bool is_chat_;
  Token start_value_;
  TokenStream stream_;
};

struct SourceTokens {
  std::string name;  // Of its first file.
  TokenRange tokens;
};

// Those that have any tokens.
std::vector<SourceTokens> sources_of(std::span<const Input> inputs, const PrepareProgress& progress,
                                     int64_t total) {
  std::vector<SourceTokens> sources;
  const std::vector<int64_t>& starts = progress.source_starts;
  for (size_t i = 0; i < inputs.size() && inputs[i].source < std::ssize(starts); ++i) {
    const int64_t source = inputs[i].source;
    const TokenRange tokens{starts[source], source + 1 < std::ssize(starts) ? starts[source + 1] : total};
    if (tokens.size() > 0 && (i == 0 || inputs[i - 1].source != source))
      sources.push_back({inputs[i].name, tokens});
  }
  return sources;
}

void warn_of_sources_left_out(const std::vector<SourceTokens>& sources, const std::vector<TokenRange>& val,
                              bool is_each) {
  std::vector<std::string> missing;
  auto range = val.begin();
  for (const SourceTokens& source : sources) {
    while (range != val.end() && range->end <= source.tokens.start) ++range;
    if (range == val.end() || range->start >= source.tokens.end) missing.push_back(source.name);
  }
  if (missing.empty()) return;
  const std::string names = missing[0] + (missing.size() > 1 ? fmt::format(" and {} more of the {} sources",
                                                                           missing.size() - 1, sources.size())
                                                             : "");
  if (is_each) {
    warn("the validation split has nothing from {}: there is too little to divide", names);
  } else {
    warn(
        "the validation split is the end of the input, and has nothing from {}. Pass [[val-each]] to draw on "
        "each source, or name a file with [[val]]",
        names);
  }
}

[[noreturn]] void refuse_empty_split(const PrepareSettings& settings, std::span<const Input> inputs,
                                     bool is_val, const ReadingLog& log) {
  log.announce();
  const auto first = std::ranges::find(inputs, is_val, &Input::is_val);
  const int64_t others = std::ranges::count(inputs, is_val, &Input::is_val) - 1;
  throw InputError("there is no {} {}in {}{}", settings.corpus.chat ? "conversation with a reply" : "text",
                   is_val ? "to validate on " : "", first->name, others > 0 ? " or the other inputs" : "");
}

}  // namespace

std::vector<TokenRange> choose_val_ranges(const PrepareSettings& settings, std::span<const Input> inputs,
                                          const Tokenizer& tokenizer, PrepareOutput& output) {
  const PrepareProgress& progress = output.progress;
  const int64_t total = output.tokens.state().tokens;
  const int64_t val_input_tokens = !inputs[0].is_val                   ? 0
                                   : progress.source_starts.size() > 1 ? progress.source_starts[1]
                                                                       : total;
  if (val_input_tokens == total) refuse_empty_split(settings, inputs, false, progress.log);
  if (inputs[0].is_val) {
    if (val_input_tokens > 0) return {{0, val_input_tokens}};
    if (!settings.max_tokens && !settings.val.empty())
      refuse_empty_split(settings, inputs, true, progress.log);
    warn("there is no validation split: nothing of {} was taken", inputs[0].name);
    return {};
  }
  const SplitCutter cutter(settings, tokenizer, output);
  if (settings.val_first) return {cutter.start_of_all(*settings.val_first)};

  const std::vector<SourceTokens> sources = sources_of(inputs, progress, total);
  std::vector<TokenRange> val;
  for (const SourceTokens& source :
       settings.val_each ? sources : std::vector<SourceTokens>{{"", {0, total}}}) {
    const auto size = static_cast<double>(source.tokens.size());
    double wanted = settings.val_fraction.value_or(0.1) * size;
    if (!settings.val_fraction)
      wanted = std::min(wanted, kDefaultValTokens * (size / static_cast<double>(total)));
    const TokenRange range = cutter.end_of(
        source.tokens, std::min(static_cast<int64_t>(std::ceil(wanted)), source.tokens.size() - 1));
    if (range.size() > 0) val.push_back(range);
  }
  if (!val.empty()) {
    warn_of_sources_left_out(sources, val, settings.val_each);
  } else if (settings.corpus.chat && settings.val_fraction != 0.0) {
    warn("there is no validation split: it would take most of the conversations' tokens");
  }
  return val;
}

}  // namespace gptsmith
