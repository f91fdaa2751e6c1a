// GPT-2 splits text into pieces before it merges bytes. Each piece is the first of these that matches:
//
//     's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
//
// A byte that is not valid UTF-8 counts as punctuation.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace gptsmith {

// The length of the first piece of `text`, which must not be empty. This is the rule as it reads.
size_t first_piece_length(std::string_view text);

// The same rule, many pieces at a time and several times as fast.
struct PieceBatch {
  static constexpr size_t kCapacity = 512;

  // Finds some of the first pieces of `text`: at least one, unless it is empty.
  explicit PieceBatch(std::string_view text);

  // For pieces that another rule has found. Returns whether there is room for more.
  bool add(size_t piece_length) {
    length += piece_length;
    bounds[++count] = static_cast<uint16_t>(std::min<size_t>(length, UINT16_MAX));
    return count < kCapacity && length < UINT16_MAX / 2;
  }

  std::string_view piece(std::string_view text, size_t index) const {
    return {text.data() + bounds[index], (index + 1 < count ? bounds[index + 1] : length) - bounds[index]};
  }

  size_t count = 0;
  size_t length = 0;  // Of all the pieces.
  // Piece i is [bounds[i], bounds[i + 1]), except that the end of a last piece of over 32 KiB may be cut
  // short.
  std::array<uint16_t, kCapacity + 8> bounds;
};

template <typename Visit>
void for_each_piece(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    const PieceBatch batch(text);
    for (size_t i = 0; i < batch.count; ++i) visit(batch.piece(text, i));
    text.remove_prefix(batch.length);
  }
}

// Merging takes tens of bytes for each byte of a piece, so a stream's pieces are cut at about this length.
constexpr size_t kLongestStreamedPiece = 2 << 20;

// How much of `text`, which is valid UTF-8, can be encoded before what follows it is known: up to the last
// place where a cut changes no piece. If there is none, that is nothing, or all of a very long text.
size_t streaming_cut(std::string_view text);

}  // namespace gptsmith
