#include "data/windows.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "corpus/prepare.h"
#include "data/permutation.h"
#include "data/token_stream.h"
#include "data/window_source.h"
#include "io/files.h"
#include "support/refusal.h"
#include "support/temporary_folder.h"

namespace gptsmith {
namespace {

using Ids = std::vector<int32_t>;

struct Row {
  explicit Row(int64_t context) : tokens(context), targets(context), positions(context) {}
  WindowSpans spans() { return {tokens, targets, positions}; }

  Ids tokens;
  Ids targets;
  Ids positions;
};

std::string bare_ids(const Ids& ids) {
  const std::vector<uint16_t> narrow(ids.begin(), ids.end());
  return {reinterpret_cast<const char*>(narrow.data()), 2 * narrow.size()};
}

std::string npy_ids(const Ids& ids) { return npy_header(std::ssize(ids)) + bare_ids(ids); }

std::string llmc_ids(const Ids& ids) {
  const std::array<int32_t, 256> header{20240520, 1, static_cast<int32_t>(ids.size())};
  return std::string(reinterpret_cast<const char*>(header.data()), sizeof(header)) + bare_ids(ids);
}

// Shards of these sizes in which each id is its own position, but that every `document` tokens is an end of
// text.
Dataset counting_data(const test::TemporaryFolder& folder, const Ids& sizes, int document = 1 << 30) {
  int32_t position = 0;
  for (size_t shard = 0; shard < sizes.size(); ++shard) {
    Ids ids(sizes[shard]);
    for (int32_t& id : ids) id = ++position % document == 0 ? kGpt2EndOfText : position - 1;
    folder.write(fmt::format("train_{}.npy", shard), npy_ids(ids));
  }
  return Dataset(folder.path());
}

// The targets of one epoch, in the order of reading.
Ids epoch_targets(WindowSource& source, int64_t epoch, int64_t context) {
  Ids targets;
  Row row(context);
  for (int64_t index = 0; index < source.per_epoch(); ++index) {
    source.read(epoch, index, row.spans());
    EXPECT_TRUE(std::equal(row.tokens.begin() + 1, row.tokens.end(), row.targets.begin()));
    targets.insert(targets.end(), row.targets.begin(), row.targets.end());
  }
  return targets;
}

TEST(Permutation, TakesEachValueOnce) {
  for (const int64_t size : {1, 2, 3, 63, 64, 65, 1000}) {
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i)
      seen.insert(Permutation(size, RandomStream(7, Purpose::data_order))[i]);
    EXPECT_EQ(std::ssize(seen), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(Windows, FileOrderWastesNothingBetweenShards) {
  const test::TemporaryFolder folder;
  const Windows windows(counting_data(folder, {8, 9, 16, 5, 0, 3}), Split::train,
                        {.context = 8, .shuffle = false});
  ASSERT_EQ(windows.per_epoch(), 5);
  Row row(8);
  for (int index = 0; index < 11; ++index) {
    windows.read(index, row.spans());
    EXPECT_EQ(row.tokens.front(), index % 5 * 8);
    EXPECT_EQ(row.targets.back(), index % 5 * 8 + 8);
    EXPECT_EQ(row.positions, (Ids{0, 1, 2, 3, 4, 5, 6, 7}));
  }
}

TEST(Windows, AnEpochReordersSectionsAndDocumentsAndRepeatsNothing) {
  const test::TemporaryFolder folder;
  const auto source =
      text_windows(counting_data(folder, {1500, 1, 2500}, 25), Split::train, {.context = 40, .seed = 3}, 500);
  std::set<int32_t> first_sections;
  for (int epoch = 0; epoch < 4; ++epoch) {
    const Ids targets = epoch_targets(*source, epoch, 40);
    ASSERT_EQ(targets.size(), 4000U);
    std::multiset<int32_t> seen(targets.begin(), targets.end());
    seen.erase(kGpt2EndOfText);
    // Each of the 9 sections shares one token with the next.
    const size_t distinct = std::set(seen.begin(), seen.end()).size();
    EXPECT_LE(seen.size() - distinct, 8U);
    EXPECT_GE(distinct, 4001U - 160 - 9);

    int stored_neighbours = 0;
    for (size_t i = 2; i < targets.size(); ++i)
      stored_neighbours +=
          static_cast<int>(targets[i - 1] == kGpt2EndOfText && targets[i] == targets[i - 2] + 2);
    EXPECT_LT(stored_neighbours, 25);
    first_sections.insert(std::min(targets[0], targets[1]) / 445);
  }
  EXPECT_GT(first_sections.size(), 1U);
}

TEST(Windows, AnIndexGivesTheSameWindowWhateverWasReadBefore) {
  const test::TemporaryFolder whole;
  const test::TemporaryFolder divided;
  const WindowOptions options{.context = 16, .seed = 5};
  const Windows in_order(counting_data(whole, {1000}, 30), Split::train, options);
  const Dataset other = counting_data(divided, {7, 600, 393}, 30);
  Row expected(16);
  Row actual(16);
  for (int index = 0; index < 200; ++index) {
    in_order.read(index, expected.spans());
    Windows(other, Split::train, options).read(index, actual.spans());
    ASSERT_EQ(actual.tokens, expected.tokens) << index;
  }
}

// A stored run resumes by its window's index alone, so these values can never change.
TEST(Windows, TheOrderIsTheOneThatStoredRunsKnow) {
  const test::TemporaryFolder folder;
  const auto source =
      text_windows(counting_data(folder, {33}, 5), Split::train, {.context = 4, .seed = 1}, 20);
  constexpr int32_t kEnd = kGpt2EndOfText;
  EXPECT_EQ(epoch_targets(*source, 1, 4),
            (Ids{6,  7,  8,    kEnd, 1,  2,  3,  kEnd, 15, 16, kEnd, 5,    11, 12, 13, 0,
                 31, 32, kEnd, 20,   16, 17, 18, kEnd, 21, 22, 23,   kEnd, 25, 26, 27, 28}));
}

TEST(Windows, ALargeSplitIsIndexedAheadAndInGroupsOfDocuments) {
  const test::TemporaryFolder folder;
  std::string pairs = bare_ids({kGpt2EndOfText, 1, kGpt2EndOfText, 2});
  while (pairs.size() < 2 * kMiB) pairs += pairs;
  folder.write("train.bin", pairs);
  const Windows windows(Dataset(folder.path()), Split::train, {.context = 64});
  Row row(64);
  for (const int64_t index : {windows.per_epoch() - 1, windows.per_epoch()}) {
    windows.read(index, row.spans());
    EXPECT_EQ(std::count(row.tokens.begin(), row.tokens.end(), kGpt2EndOfText), 32);
  }
}

TEST(Dataset, OpensOtherToolsShards) {
  const Ids train{1, 2, kGpt2EndOfText, 4};
  const Ids val{5, 6};
  for (const auto& [train_name, val_name, encode] : {
           std::tuple("edufineweb_train_000001.npy", "edufineweb_val_000000.npy", &npy_ids),
           {"pretrain_train_000001.bin", "pretrain_val_000000.bin", &llmc_ids},
           {"train.bin", "val.bin", &bare_ids},
       }) {
    const test::TemporaryFolder folder;
    folder.write(train_name, encode(train));
    folder.write(val_name, encode(val));
    const Dataset dataset(folder.path());
    EXPECT_EQ(dataset.tokens(Split::val), 2);
    EXPECT_EQ(dataset.tokenizer_identity(), "gpt2");
    Row row(3);
    Windows(dataset, Split::train, {.context = 3, .shuffle = false}).read(0, row.spans());
    EXPECT_EQ(row.targets, (Ids{2, kGpt2EndOfText, 4}));
    EXPECT_NE(test::refusal([&] { Windows(dataset, Split::val, {.context = 2}); }).find("too short"),
              std::string::npos);
  }
}

TEST(Dataset, RefusesABadShardByName) {
  const std::string page = "<!DOCTYPE html><html><body>Not found</body></html>";
  for (const auto& [name, contents, cause] : {
           std::tuple("a_train_1.npy", npy_ids({1, 2, 3}).substr(0, 132), "cut"),
           {"a_train_1.npy", page, ""},
           {"a_train_1.npy", npy_ids({1, 60000, 3}), "id 60000"},
           {"a_train_1.bin", llmc_ids({1, 2, 3}).substr(0, 1028), "cut"},
           {"a_train_1.bin", page, "error page"},
           {"train.bin", page, "error page"},
           {"train.bin", bare_ids({1, 2}) + 'x', "cut"},
       }) {
    const test::TemporaryFolder folder;
    folder.write(name, contents);
    const std::string message = test::refusal([&] { return Dataset(folder.path()); });
    EXPECT_TRUE(message.find(name) != std::string::npos && message.find(cause) != std::string::npos)
        << message;
  }
}

TEST(Dataset, RefusesWhatDiffersFromItsManifest) {
  const test::TemporaryFolder folder;
  const Path data = folder / "data";
  prepare({.inputs = {folder.write("a.txt", "abcabcabcabc")}, .out = data, .tokenizer = "chars"});
  for (const auto& [name, from, to, cause] : {
           std::tuple("train_000000.npy", "\x01", "\x02", "checksum"),
           {"tokenizer.json", "\"a\"", "\"z\"", "made with the tokenizer"},
           {"manifest.json", "\"version\": 1", "\"version\": 3", "version"},
           {"manifest.json", "\"train_", "\"../train_", "in the folder"},
       }) {
    const std::string sound = read_file(data / name);
    write_file(data / name, std::string(sound).replace(sound.rfind(from), std::string_view(from).size(), to));
    const std::string message = test::refusal([&] { return Dataset(data); });
    EXPECT_NE(message.find(cause), std::string::npos) << cause << ": " << message;
    write_file(data / name, sound);
  }
  EXPECT_EQ(Dataset(data).vocab_size(), 4);
}

TEST(TokenStream, CountsPastFourBillionTokens) {
  const test::TemporaryFolder folder;
  constexpr int64_t kGap = int64_t{5} << 30;
  File sparse(folder / "train.bin", File::Mode::append);
  sparse.truncate(2 * kGap);
  sparse.write(bare_ids({7, 8, 9}));
  const Windows windows(Dataset(folder.path()), Split::train, {.context = 2, .shuffle = false});
  Row row(2);
  windows.read(kGap / 2, row.spans());
  EXPECT_EQ(row.targets, (Ids{8, 9}));
}

TEST(ChatWindows, PackWholeConversationsAndScoreOnlyTheReplies) {
  const test::TemporaryFolder folder;
  std::string records;
  // A conversation takes 19 inputs besides its prompt and reply.
  for (const auto& [prompt, reply] :
       {std::pair("A", std::string("B")), {"C", "DD"}, {"E", std::string(40, 'F')}})
    records += fmt::format("{{\"prompt\": \"{}\", \"completion\": \"{}\"}}\n", prompt, reply);
  records += fmt::format("{{\"prompt\": \"{}\", \"completion\": \"H\"}}\n", std::string(40, 'G'));
  prepare({.inputs = {folder.write("a.jsonl", records)},
           .out = folder / "data",
           .tokenizer = "bytes",
           .corpus = {.chat = true},
           .val_fraction = 0,
           .shard_tokens = 50});
  const Windows windows(Dataset(folder / "data"), Split::train, {.context = 48, .shuffle = false});
  ASSERT_EQ(windows.per_epoch(), 2);
  EXPECT_NE(windows.packing_report().find("1 cut to fit, 1 dropped"), std::string::npos)
      << windows.packing_report();

  Row row(48);
  windows.read(0, row.spans());
  EXPECT_EQ(std::count(row.targets.begin(), row.targets.end(), 'F'), 29);
  windows.read(1, row.spans());
  Ids targets(48, kUnscoredTarget);
  targets[19] = targets[20] = 'D';
  targets[41] = 'B';
  targets[21] = targets[42] = 256;
  EXPECT_EQ(row.targets, targets);
  Ids positions(48);
  for (const int start : {0, 22, 43}) std::iota(positions.begin() + start, positions.end(), 0);
  EXPECT_EQ(row.positions, positions);
  EXPECT_EQ(row.tokens[22], 256);
}

}  // namespace
}  // namespace gptsmith
