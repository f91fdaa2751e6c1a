#include "text/id_lists.h"

#include <fmt/format.h>

#include <charconv>
#include <cstring>
#include <set>
#include <span>

#include "core/events.h"
#include "core/utf8.h"
#include "text/encoder.h"
#include "text/surprises.h"

namespace gptsmith {
namespace {

constexpr std::string_view kIdDividers = " \t\r\n,[]";

// Spelling a number anew each time would take longer than finding it did.
class IdSpeller {
 public:
  static constexpr size_t kMostIds = 8192;  // So that their text stays in a near cache.

  IdSpeller(int64_t vocab_size, char divider) : spellings_(vocab_size), text_(kMostIds * sizeof(Spelling)) {
    for (int64_t id = 0; id < vocab_size; ++id) {
      Spelling& spelling = spellings_[id];
      spelling.text[0] = divider;
      const char* end = std::to_chars(&spelling.text[1], spelling.text.data() + spelling.text.size(), id).ptr;
      spelling.length = static_cast<uint8_t>(end - spelling.text.data());
    }
  }

  // Up to kMostIds, with the divider before each.
  template <typename Id>
  std::string_view spell(std::span<const Id> ids) {
    char* end = text_.data();
    const Spelling* spellings = spellings_.data();
    const auto add = [&](Id id) {
      const size_t length = spellings[id].length;
      std::memcpy(end, &spellings[id], sizeof(Spelling));
      end += length;
    };
    constexpr size_t kAhead = 64;
    const size_t early = ids.size() - std::min(ids.size(), kAhead);
#pragma GCC unroll 4
    for (size_t i = 0; i < early; ++i) {
      __builtin_prefetch(&spellings[ids[i + kAhead]]);
      add(ids[i]);
    }
    for (const Id id : ids.subspan(early)) add(id);
    return {text_.data(), end};
  }

 private:
  struct Spelling {
    std::array<char, 7> text;
    uint8_t length;
  };

  std::vector<Spelling> spellings_;
  std::vector<char> text_;
};

Token parse_id(std::string_view digits, const std::string& file) {
  Token id = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), id);
  if (error != std::errc() || end != digits.data() + digits.size())
    throw InputError(
        "{} holds \"{:.40}\", which is not a token id. [[decode]] reads numbers divided by spaces", file,
        digits);
  return id;
}

// How much of `bytes` lies before a character that their end cuts short.
size_t length_before_cut_character(std::string_view bytes) {
  for (size_t at = bytes.size() - std::min<size_t>(bytes.size(), 3); at < bytes.size(); ++at)
    if (first_character(bytes.substr(at)).state == Utf8Character::State::incomplete) return at;
  return bytes.size();
}

}  // namespace

int64_t write_ids(TextStream& text, const Tokenizer& tokenizer, char divider, const TextSink& write) {
  IdSpeller speller(tokenizer.vocab_size(), divider);
  int64_t count = 0;
  const auto write_all = [&](const auto& ids) {
    for (size_t at = 0; at < ids.size(); at += IdSpeller::kMostIds) {
      const std::span some(&ids[at], std::min(IdSpeller::kMostIds, ids.size() - at));
      write(speller.spell(some).substr(count == 0 ? 1 : 0));
      count += std::ssize(some);
    }
  };
  Encoder encoder(tokenizer);
  std::vector<Token> ids = tokenizer.encode_start("");
  write_all(ids);

  std::string pending;
  std::set<std::string> noted;
  for (bool has_more = true; has_more;) {
    has_more = text.append_to(pending);
    const std::string_view part =
        std::string_view(pending).substr(0, has_more ? tokenizer.streaming_cut(pending) : pending.size());
    for (const Surprise& surprise : surprises_in(part, tokenizer)) {
      if (noted.insert(surprise.subject).second) notice("the text {}", surprise.description);
    }
    ids.clear();
    encoder.append(part, ids);
    write_all(ids);
    pending.erase(0, part.size());
  }
  return count;
}

void write_decoded(TextStream& ids, const Tokenizer& tokenizer, const TextSink& write) {
  std::string pending;
  std::string bytes;
  for (bool has_more = true; has_more;) {
    has_more = ids.append_to(pending);
    if (!has_more) pending += ' ';
    size_t start = 0;
    for (size_t end = 0; (end = pending.find_first_of(kIdDividers, start)) != std::string::npos;
         start = end + 1)
      if (end > start)
        bytes +=
            tokenizer.token_bytes(parse_id(std::string_view(pending).substr(start, end - start), ids.name()));
    pending.erase(0, start);
    if (!pending.empty()) parse_id(pending, ids.name());  // The start of an id is one too.

    const size_t whole = has_more ? length_before_cut_character(bytes) : bytes.size();
    write(repair_utf8(std::string_view(bytes).substr(0, whole)));
    bytes.erase(0, whole);
  }
}

}  // namespace gptsmith
