#include "text/vocabulary_builder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/utf8.h"

namespace gptsmith {
namespace {

constexpr uint32_t kSlotIdMask = (1 << 20) - 1;
static_assert(kLargestVocabulary <= kSlotIdMask);
constexpr size_t kMergesPerGroup = 32;

// Most spellings have under eight bytes, and std::hash spends its time on mispredicting their lengths.
uint64_t hash_of_spelling(std::string_view spelling) {
  const auto mix = [](uint64_t bits) { return std::rotl(bits * 0x9E3779B97F4A7C15U, 32); };
  const size_t length = spelling.size();
  if (length == 0) return 0;
  uint64_t hash = length;
  for (size_t at = 0; at + 8 <= length; at += 8) {
    uint64_t eight = 0;
    std::memcpy(&eight, &spelling[at], sizeof(eight));
    hash = mix(hash ^ eight);
  }
  // Seven places that cover the rest, whatever its length.
  const size_t rest = length - std::min<size_t>(length, 7);
#pragma GCC unroll 7
  for (size_t i = 0; i < 7; ++i)
    hash = std::rotl(hash, 9) ^ static_cast<uint8_t>(spelling[std::min(rest + i, length - 1)]);
  return mix(mix(hash));
}

Token id_in_slot(uint32_t slot) { return static_cast<Token>(slot & kSlotIdMask) - 1; }
uint32_t tag_of_hash(uint64_t hash) { return static_cast<uint32_t>(hash) & ~kSlotIdMask; }

}  // namespace

VocabularyBuilder::VocabularyBuilder(std::string file, Vocabulary::Kind kind)
    : file_(std::move(file)), vocabulary_{.kind = kind} {}

void VocabularyBuilder::reserve(size_t tokens) {
  constexpr size_t kAmpleTokenBytes = 8;
  tokens = std::min<size_t>(tokens, kLargestVocabulary);
  vocabulary_.tokens.reserve(tokens, tokens * kAmpleTokenBytes);
  vocabulary_.merges.reserve(tokens);
  spellings_.reserve(tokens);
}

void VocabularyBuilder::add_token(std::string_view spelling, int64_t id) {
  std::optional<std::string_view> bytes;
  if (vocabulary_.kind == Vocabulary::Kind::byte_pairs) {
    if (unspelt_.size() < spelling.size()) unspelt_.resize(spelling.size());
    bytes = bytes_of_spelling(spelling, unspelt_);
  } else if (!spelling.empty() && first_character(spelling).length == spelling.size()) {
    bytes = spelling;
  }
  if (!bytes || spelling == kEndOfText) return add_special(spelling, id);
  set_bytes(id, *bytes);
  spellings_[id] = spelling;
}

void VocabularyBuilder::add_special(std::string_view text, int64_t id) {
  set_bytes(id, text);
  vocabulary_.specials.push_back(static_cast<Token>(id));
  if (text == kEndOfText) vocabulary_.end_of_text = id;
}

void VocabularyBuilder::add_merge(SpeltMerge merge) {
  waiting_.push_back(merge);
  if (waiting_.size() == kMergesPerGroup) look_up_merges();
}

void VocabularyBuilder::end_merges() {
  if (!waiting_.empty()) look_up_merges();
}

Vocabulary VocabularyBuilder::finish() && {
  std::vector<Token>& specials = vocabulary_.specials;
  std::sort(specials.begin(), specials.end());
  specials.erase(std::unique(specials.begin(), specials.end()), specials.end());
  std::bitset<256> bytes;
  for (Token token = 0; token < std::ssize(vocabulary_.tokens); ++token) {
    const std::string_view text = vocabulary_.tokens[token];
    if (text.empty()) throw InputError("{} has no token with id {}, so it is incomplete", file_, token);
    if (text.size() == 1 && !vocabulary_.is_special(token)) bytes.set(static_cast<uint8_t>(text[0]));
  }
  // SmolLM2 has none for a few control characters and unassigned planes. Its library leaves those bytes out.
  bool lacks_text = false;
  for (size_t byte = 0; byte <= 0xF0; ++byte) {
    const bool is_rare = (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') || byte == 0x7F ||
                         byte == 0xC0 || byte == 0xC1;
    lacks_text |= !is_rare && !bytes[byte];
  }
  if (vocabulary_.kind == Vocabulary::Kind::byte_pairs && lacks_text)
    throw InputError("{} has tokens for only {} of the 256 bytes, so it cannot encode all text", file_,
                     bytes.count());
  if (vocabulary_.tokens.empty()) throw InputError("{} has no tokens", file_);
  return std::move(vocabulary_);
}

void VocabularyBuilder::set_bytes(int64_t id, std::string_view bytes) {
  if (id < 0 || id >= kLargestVocabulary)
    throw InputError("{} has id {}, outside 0 to {}", file_, id, kLargestVocabulary - 1);
  vocabulary_.tokens.assign(id, bytes);
  while (id >= std::ssize(spellings_)) spellings_.emplace_back();
}

void VocabularyBuilder::index_spellings() {
  slots_.resize(std::bit_ceil(2 * spellings_.size() + 1));
  for (uint32_t id = 0; id < spellings_.size(); ++id) {
    if (spellings_[id].empty()) continue;
    const uint64_t hash = hash_of_spelling(spellings_[id]);
    slots_[slot_of(spellings_[id], hash)] = tag_of_hash(hash) | (id + 1);
  }
}

inline size_t VocabularyBuilder::slot_of(std::string_view spelling, uint64_t hash) const {
  for (size_t index = hash;; ++index) {
    index &= slots_.size() - 1;
    const uint32_t slot = slots_[index];
    if (slot == 0) return index;
    if ((slot & ~kSlotIdMask) == tag_of_hash(hash) && spellings_[id_in_slot(slot)] == spelling) return index;
  }
}

Token VocabularyBuilder::id_of(std::string_view spelling, uint64_t hash) const {
  const uint32_t slot = slots_[slot_of(spelling, hash)];
  if (slot == 0)
    throw InputError("{}: merge {} needs \"{:.40}\", which is no token", file_, vocabulary_.merges.size() + 1,
                     spelling);
  return id_in_slot(slot);
}

// A search is three cache misses in a row: the slot, the spelling's view and its bytes. Asking for each of
// them for the whole group overlaps the waits.
void VocabularyBuilder::look_up_merges() {
  if (slots_.empty()) index_spellings();
  const size_t count = 2 * waiting_.size();
  const size_t last_slot = slots_.size() - 1;
  std::array<uint64_t, 2 * kMergesPerGroup> hashes;
  for (size_t i = 0; i < count; ++i) {
    hashes[i] = hash_of_spelling(i % 2 == 0 ? waiting_[i / 2].left : waiting_[i / 2].right);
    __builtin_prefetch(&slots_[hashes[i] & last_slot]);
  }
  for (size_t i = 0; i < count; ++i)
    if (const uint32_t slot = slots_[hashes[i] & last_slot])
      __builtin_prefetch(&spellings_[id_in_slot(slot)]);
  for (size_t i = 0; i < count; ++i)
    if (const uint32_t slot = slots_[hashes[i] & last_slot])
      __builtin_prefetch(spellings_[id_in_slot(slot)].data());
  for (size_t i = 0; i < waiting_.size(); ++i) {
    const SpeltMerge& merge = waiting_[i];
    vocabulary_.merges.push_back(
        {id_of(merge.left, hashes[2 * i]), id_of(merge.right, hashes[2 * i + 1]), result_of(merge)});
  }
  waiting_.clear();
}

Token VocabularyBuilder::result_of(SpeltMerge merge) const {
  // Ids nearly always follow the order of the merges, which saves a search.
  const Token next = vocabulary_.merges.empty() ? 0 : vocabulary_.merges.back().result + 1;
  const std::string_view guess = next < std::ssize(spellings_) ? spellings_[next] : "";
  if (guess.size() == merge.left.size() + merge.right.size() && guess.starts_with(merge.left) &&
      guess.ends_with(merge.right))
    return next;
  const std::string joined = std::string(merge.left).append(merge.right);
  return id_of(joined, hash_of_spelling(joined));
}

}  // namespace gptsmith
