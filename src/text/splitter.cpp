#include "text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "core/error.h"
#include "core/utf8.h"
#include "text/character_class.h"

namespace gptsmith {
namespace {

using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// Patterns are written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's also takes U+180E.
std::string in_pcre2_terms(std::string_view pattern) {
  std::string result;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view item = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    result += item == R"(\s)" ? R"(\p{White_Space})" : item == R"(\S)" ? R"(\P{White_Space})" : item;
    at += item.size();
  }
  return result;
}

// The length of the digit that starts `text`, or 0.
size_t digit_length(std::string_view text) {
  if (static_cast<uint8_t>(text[0]) < 0xC0) return text[0] >= '0' && text[0] <= '9' ? 1 : 0;
  const Utf8Character character = first_character(text);
  return character.valid() && class_of(character.code_point) == CharacterClass::number ? character.length : 0;
}

// The first of some stretches of a text, from a place on. Both ends are the text's size if there is none.
struct Found {
  size_t first;
  size_t end;
};

Found find_digits(std::string_view text, size_t at, bool takes_run) {
  while (at < text.size() && digit_length(text.substr(at)) == 0) ++at;
  Found found{at, at};
  while (found.end < text.size() && (takes_run || found.end == at)) {
    const size_t length = digit_length(text.substr(found.end));
    if (length == 0) break;
    found.end += length;
  }
  return found;
}

}  // namespace

class Splitter::Pattern {
 public:
  explicit Pattern(const std::string& pattern) {
    const std::string source = in_pcre2_terms(pattern);
    int error = 0;
    PCRE2_SIZE place = 0;
    // In Oniguruma's dialect, ^ and $ are always those of a line.
    code_.reset(pcre2_compile(
        reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
        PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
        &place, nullptr));
    if (!code_)
      throw InputError("the pre_tokenizer's pattern {:.80} cannot be used: {}", pattern,
                       pcre2_message(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  Found find(std::string_view text, size_t at, pcre2_match_data* data) const {
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NOTEMPTY, data, nullptr);
    if (result == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
    if (result < 0)
      throw InputError("the pre_tokenizer's pattern cannot split this text: {}", pcre2_message(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data);
    return {bounds[0], bounds[1]};
  }

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

// Takes one text through the steps, and gathers what the last leaves in batches.
class Splitter::Collector {
 public:
  Collector(std::string_view text, const Visit& visit) : rest_(text), visit_(visit) {}

  // NOLINTNEXTLINE(misc-no-recursion): one level for each step.
  void split(std::span<const Step> steps, std::string_view text) {
    if (text.empty()) return;
    if (steps.empty()) {
      if (!batch_.add(text.size())) flush();
      return;
    }
    const Step& step = steps.front();
    for (size_t at = 0; at < text.size();) {
      if (step.kind == SplitStep::Kind::gpt2) {
        const PieceBatch pieces(text.substr(at));
        for (size_t i = 0; i < pieces.count; ++i) split(steps.subspan(1), pieces.piece(text.substr(at), i));
        at += pieces.length;
        continue;
      }
      const Found found = step.pattern ? step.pattern->find(text, at, match_.get())
                                       : find_digits(text, at, step.kind == SplitStep::Kind::digit_runs);
      split(steps.subspan(1), text.substr(at, found.first - at));
      split(steps.subspan(1), text.substr(found.first, found.end - found.first));
      at = found.end;
    }
  }

  void flush() {
    if (batch_.count > 0) visit_(rest_, batch_);
    rest_.remove_prefix(batch_.length);
    batch_.count = batch_.length = 0;
  }

 private:
  std::string_view rest_;
  const Visit& visit_;
  PieceBatch batch_{""};
  MatchData match_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

Splitter::Splitter(std::span<const SplitStep> steps) {
  for (const SplitStep& step : steps) {
    steps_.push_back({step.kind, step.kind == SplitStep::Kind::pattern
                                     ? std::make_shared<const Pattern>(step.pattern)
                                     : nullptr});
  }
}

void Splitter::split(std::string_view text, const Visit& visit) const {
  if (steps_.size() == 1 && steps_[0].kind == SplitStep::Kind::gpt2) {
    while (!text.empty()) {
      const PieceBatch batch(text);
      visit(text, batch);
      text.remove_prefix(batch.length);
    }
    return;
  }
  Collector collector(text, visit);
  collector.split(steps_, text);
  collector.flush();
}

}  // namespace gptsmith
