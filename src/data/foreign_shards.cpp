#include "data/foreign_shards.h"

#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/utf8.h"
#include "io/files.h"

namespace gptsmith {
namespace {

// Lists the integers and strings in a pickle of plain dictionaries. Nothing in it is built or run.
class PickleScanner {
 public:
  struct Item {
    int64_t number = -1;
    std::string_view text;
  };

  explicit PickleScanner(std::string_view bytes) : bytes_(bytes) {}

  // Empty at the end, or at an instruction that plain dictionaries do not need.
  std::optional<Item> next() {
    while (!bytes_.empty()) {
      const char code = take(1)[0];
      if (code == 'K') return Item{.number = take_number(1)};
      if (code == 'M') return Item{.number = take_number(2)};
      if (code == '\x8C') return Item{.text = take(take_number(1))};
      if (code == 'X') return Item{.text = take(take_number(4))};
      if (code == '\x95') {
        take(8);  // A frame's length.
      } else if (code == 'r' || code == 'j') {
        take(4);  // A place in the memo.
      } else if (code == 'q' || code == 'h' || code == '\x80') {
        take(1);  // The same, or the protocol.
      } else if (std::string_view("}(us\x94").find(code) == std::string_view::npos) {
        break;
      }
    }
    return std::nullopt;
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(taken.size());
    return taken;
  }

  int64_t take_number(size_t width) {
    const std::string_view taken = take(width);
    int64_t number = 0;
    std::memcpy(&number, taken.data(), taken.size());
    return number;
  }

  std::string_view bytes_;
};

// nanoGPT pickles {"vocab_size": 65, "itos": {0: "\n", 1: " ", ...}, "stoi": {...}}.
Vocabulary read_nanogpt_characters(const Path& path) {
  const std::string bytes = read_file(path, 16 * kMiB);
  PickleScanner scanner(bytes);
  std::optional<PickleScanner::Item> item = scanner.next();
  while (item && item->text != "itos") item = scanner.next();

  std::vector<char32_t> characters;
  while ((item = scanner.next()) && item->number == std::ssize(characters)) {
    item = scanner.next();
    const bool is_character = item && !item->text.empty() && first_character(item->text).valid() &&
                              first_character(item->text).length == item->text.size();
    if (!is_character) {
      characters.clear();
      break;
    }
    characters.push_back(first_character(item->text).code_point);
  }
  if (characters.empty()) {
    throw InputError(
        "{} is not nanoGPT's table of characters. Put the data's tokenizer.json beside it, or move it "
        "away if the ids are GPT-2's",
        path.string());
  }
  return character_vocabulary(characters);
}

}  // namespace

std::vector<Shard> find_foreign_shards(const Path& folder) {
  std::vector<Shard> shards;
  for (const Path& path : list_folder(folder)) {
    const std::string name = path.filename().string();
    if (name.starts_with('.') || (path.extension() != ".npy" && path.extension() != ".bin")) continue;
    // The later word decides, for names such as pretrain_val_000000.bin.
    const auto place_of = [&](std::string_view word) { return name.rfind(word) + 1; };
    if (place_of("train") == place_of("val")) continue;
    shards.push_back(
        {.file = name, .split = place_of("train") > place_of("val") ? Split::train : Split::val});
  }
  return shards;
}

std::shared_ptr<const Tokenizer> find_foreign_tokenizer(const Path& folder) {
  std::shared_ptr<const Tokenizer> tokenizer = find_tokenizer(folder.string());
  if (tokenizer || !is_file(folder / "meta.pkl")) return tokenizer;
  return std::make_shared<const Tokenizer>(read_nanogpt_characters(folder / "meta.pkl"));
}

}  // namespace gptsmith
