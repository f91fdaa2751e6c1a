#include "text/segmenter.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <string>

#include "core/error.h"
#include "core/utf8.h"
#include "text/character_class.h"

namespace gptsmith {
namespace {

std::string normalized(std::string_view text, NormalForm form) {
  if (text.size() > INT32_MAX) throw InputError("a text of over 2 GiB cannot be normalized in one piece");
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getInstance(
      nullptr, form == NormalForm::nfc || form == NormalForm::nfd ? "nfc" : "nfkc",
      form == NormalForm::nfc || form == NormalForm::nfkc ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, status);
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (normalizer != nullptr)
    normalizer->normalizeUTF8(0, {text.data(), static_cast<int32_t>(text.size())}, sink, nullptr, status);
  if (status > U_ZERO_ERROR) throw Error("ICU cannot normalize text: {}", u_errorName(status));
  return result;
}

// As \w matches.
bool is_of_a_word(std::string_view text) {
  if (text.empty() || !first_character(text).valid()) return false;
  const auto code = static_cast<UChar32>(first_character(text).code_point);
  return u_isUAlphabetic(code) != 0 ||
         (U_GET_GC_MASK(code) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0;
}

}  // namespace

Segmenter::Segmenter(const Vocabulary& vocabulary) : form_(vocabulary.normal_form) {
  for (const AddedToken& token : vocabulary.added) {
    const std::string_view text = vocabulary.tokens[token.id];
    Candidates& candidates = token.follows_normalizing ? after_normalizing_ : before_normalizing_;
    candidates.resize(256);
    candidates[static_cast<uint8_t>(text[0])].push_back({token, text});
    longest_ = std::max(longest_, text.size());
  }
  for (Candidates* candidates : {&before_normalizing_, &after_normalizing_}) {
    for (std::vector<Candidate>& list : *candidates)
      std::ranges::sort(list, std::greater(),
                        [](const Candidate& one) { return std::pair(one.text.size(), one.id); });
  }
}

void Segmenter::segment(std::string_view text, const SegmentVisitor& visitor) const {
  const auto normalize = [&](std::string_view part) {
    if (form_ == NormalForm::none) return cut_out(after_normalizing_, part, visitor);
    cut_out(after_normalizing_, normalized(part, form_), visitor);
  };
  cut_out(before_normalizing_, text, {normalize, visitor.on_token});
}

// The leftmost match goes first, and of those the longest.
void Segmenter::cut_out(const Candidates& candidates, std::string_view text, const SegmentVisitor& visitor) {
  size_t done = 0;
  for (size_t at = 0; !candidates.empty() && at < text.size(); ++at) {
    const std::vector<Candidate>& list = candidates[static_cast<uint8_t>(text[at])];
    const auto match = std::ranges::find_if(
        list, [&](const Candidate& one) { return text.substr(at).starts_with(one.text); });
    if (match == list.end()) continue;
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + match->text.size());
    at += match->text.size() - 1;
    if (match->is_whole_word && (is_of_a_word(last_character(before)) || is_of_a_word(after))) continue;
    const size_t end = (match->takes_space_before ? without_final_whitespace(before) : before).size();
    if (end > done) visitor.on_text(text.substr(done, end - done));
    visitor.on_token(match->id);
    done = text.size() - (match->takes_space_after ? without_initial_whitespace(after) : after).size();
  }
  if (done < text.size()) visitor.on_text(text.substr(done));
}

}  // namespace gptsmith
