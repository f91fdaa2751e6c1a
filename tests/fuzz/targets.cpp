#include "fuzz/targets.h"

#include <memory>

#include "checkpoint/run_log.h"
#include "checkpoint/run_state.h"
#include "core/units.h"
#include "corpus/corpus_reader.h"
#include "corpus/pair_encoding.h"
#include "data/manifest.h"
#include "formats/config_json.h"
#include "formats/sizes.h"
#include "io/encodings.h"
#include "io/files.h"
#include "io/folder_checksums.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "plan/recompute.h"
#include "run/stored_settings.h"
#include "support/temporary_folder.h"
#include "text/chat_format.h"
#include "text/id_lists.h"
#include "text/vocabulary_files.h"

namespace gptsmith::test {
namespace {

using Scratch = std::shared_ptr<const TemporaryFolder>;

void insist(bool property, std::string_view what) {
  if (!property) throw Error("a property does not hold: {}", what);
}

FuzzTarget file_target(const Scratch& scratch, std::string name, std::string file, std::string example,
                       std::function<void(const Path&)> read) {
  return {std::move(name), std::move(example),
          [scratch, file = std::move(file), read = std::move(read)](std::string_view input) {
            remove_path(*scratch / file);  // ext4 waits for the disk if a file is emptied and written again.
            read(scratch->write(file, input));
          }};
}

void parse_safetensors(const Path& path) {
  const File file(path);
  for (const StoredTensor& tensor : read_safetensors_header(file).tensors) {
    insist(tensor.offset >= 8 && tensor.bytes >= 0 && tensor.offset + tensor.bytes <= file.size(),
           "tensors lie in the file");
    if (tensor.dtype())
      insist(tensor.count() * size_of(*tensor.dtype()) == tensor.bytes, "shapes match sizes");
  }
}

void parse_npy(std::string_view input) {
  const NpyArray array = parse_npy_header(input, std::ssize(input), "input");
  insist(array.offset + array.count * array.element_bytes == std::ssize(input), "the values fill the file");
}

void parse_model_config(std::string_view input) {
  const ModelConfig config = config_from_json(JsonValue::parse(input, "input"));
  insist(config_from_json(JsonValue::parse(config_json_text(config, {}), "ours")) == config, "a round trip");
}

void parse_run_state(std::string_view input) {
  const RunState state = parse_state(input, "input");
  insist(parse_state(state_text(state), "ours") == state, "a round trip");
  insist(batch_of_step(state.guards, state.step + 1) >= state.step, "no batch serves two steps");
}

void use_vocabulary(Vocabulary vocabulary) {
  const Tokenizer tokenizer(std::move(vocabulary));
  tokenizer.decode(tokenizer.encode("the thin hat"));
}

void read_all_records(const Path& path) {
  if (read_file(path).starts_with("PAR1")) return;  // Arrow reads those, and is not built here.
  for_each_record(path.string(), [](const JsonValue&, const std::string&) { return true; });
}

void read_all_conversations(const Path& path) {
  if (read_file(path).starts_with("PAR1")) return;
  const std::string name = path.string();
  const std::vector<Input> inputs = expand_inputs({&name, 1}, {});
  CorpusReader reader(inputs, {.read = {.records = "data"}, .chat = true, .skip_bad_records = true});
  for (CorpusBatch batch; reader.next(batch);)
    for (const Conversation& conversation : batch.conversations)
      insist(conversation.back().is_example, "a conversation ends with what is scored");
}

void read_all_pairs(const Path& path) {
  if (read_file(path).starts_with("PAR1")) return;
  static const Tokenizer bytes = [] {
    Vocabulary vocabulary = byte_vocabulary();
    vocabulary.add_end_of_text();
    return Tokenizer(vocabulary);
  }();
  read_pairs(path.string(), {}, bytes, [](const Pair& pair) {
    for (const PromptAndReply& text : pair) insist(text.reply_start > 0, "a reply follows something");
    return true;
  });
}

void parse_ids(const Path& path) {
  static const Tokenizer bytes(byte_vocabulary());
  TextStream ids(ByteStream::open(path), {});
  write_decoded(ids, bytes, [](std::string_view) {});
}

std::vector<FuzzTarget> stored_run_targets(const Scratch& scratch) {
  SafetensorsWriter writer(*scratch / "example", {.tensors = {stored_tensor("a", DType::f32, {2, 1}),
                                                              stored_tensor("b", DType::bf16, {3})},
                                                  .metadata = {{"format", "pt"}}});
  writer.write("fourteen bytes", 14);
  writer.finish();
  const RunState state = {.step = 9,
                          .loss = 2.5,
                          .guards = {.losses = {2.5}, .skips = {3}, .rewinds = {{5, 8}}},
                          .health = {.recent = {{8, 9, 2.5, 80}}, .best_loss = 2.5}};
  return {
      file_target(scratch, "safetensors", "a.safetensors", read_file(*scratch / "example"),
                  parse_safetensors),
      {"model_config", config_json_text(default_size(), {}), parse_model_config},
      {"llama_config",
       R"({"model_type":"qwen3","head_dim":8,"rope_scaling":{"type":"yarn","factor":4,"mscale":1}})",
       parse_model_config},
      {"experts_config",
       R"({"model_type":"qwen3_moe","num_experts":4,"num_experts_per_tok":2,"mlp_only_layers":[]})",
       parse_model_config},
      {"run_state", state_text(state), parse_run_state},
      {"checksums", checksums_text({{"a", {1, "0f"}}}),
       [](std::string_view input) { parse_checksums(input, "input"); }},
      file_target(scratch, "run_log", "metrics.jsonl",
                  "{\"step\":1,\"step_s\":0.5}\n{\"step\":2,\"run_s\":1}\n{\"step\":2,\"event\":\"skip\"}\n",
                  [](const Path& path) {
                    const LogSummary before = truncate_log_after(path, {.step = 1});
                    const LogSummary after = summarize_log(path);
                    insist(after.last_step <= 1 && after.events == before.events, "steps go and events stay");
                  }),
      file_target(scratch, "settings", "config.toml",
                  "data = \"d\"\nsample-prompt = { bytes = [233] }\ncontext = 8\nbatch-tokens = "
                  "\"1k\"\nsteps = 9\nlr = 1e-3\nmin-lr = 0\nwarmup = 1\n",
                  [](const Path& path) { read_settings(path); }),
  };
}

std::vector<FuzzTarget> text_and_data_targets(const Scratch& scratch) {
  Vocabulary vocabulary = byte_vocabulary();
  vocabulary.add_merge(83, 71);
  vocabulary.add_end_of_text();
  Tokenizer(vocabulary).save(scratch->path());
  write_manifest(
      scratch->path(),
      {.tokenizer = "bytes", .vocab_size = 257, .shards = {{"train_000000.npy", Split::train, 9, "0f"}}});
  return {
      {"npy", npy_header(3) + "abcdef", parse_npy},
      {"text", std::string("\xFF\xFEh\0\xE9\0\r\0\n\0", 10),
       [](std::string_view input) {
         const std::string text = decode_text(input, "input");
         insist(valid_utf8_length(text) == text.size(), "text is valid UTF-8");
       }},
      file_target(scratch, "manifest", "manifest.json", read_file(*scratch / "manifest.json"),
                  [](const Path& path) { read_manifest(path.parent_path()); }),
      file_target(scratch, "tokenizer", "tokenizer.json", read_file(*scratch / "tokenizer.json"),
                  [](const Path& path) { use_vocabulary(read_tokenizer_json(path)); }),
      {"chat_template",
       "{# a #}\n  {%- if tools %}{{ 'b\\n' + m.role }}{% else -%} {% set c = d | trim %}{% endif %}",
       [](std::string_view input) { recognize_template(input); }},
      file_target(scratch, "merges", "merges.txt", "#version: 0.2\nt h\nth e\n",
                  [](const Path& path) { use_vocabulary(read_merges_file(path, std::nullopt)); }),
      file_target(scratch, "json_records", "a.jsonl",
                  "{\"text\":\"a\\u00e9\\n\",\"n\":NaN}\n{\"text\":\"b\",\"m\":[1,{}]}\n", read_all_records),
      file_target(scratch, "csv_records", "a.csv", "id,text\r\n1,\"a, \"\"b\"\"\nc\"\r\n2,d\r\n",
                  read_all_records),
      file_target(
          scratch, "conversations", "a.json",
          R"({"data":[{"prompt":"q","chosen":"a","rejected":"b","history":[["p","r"]],"label":true},)"
          R"([{"role":"bot","value":"a","train_detail":[{"begin_offset":0,"end_offset":1,"train":1}]}]]})",
          read_all_conversations),
      file_target(
          scratch, "pairs", "pairs.jsonl",
          R"({"chosen":"a b\u00e9","rejected":"a b\u00e8"})"
          "\n"
          R"({"prompt":[{"role":"user","content":"q"}],"chosen":{"from":"gpt","value":"a"},"rejected":"b","system":"s"})",
          read_all_pairs),
      file_target(scratch, "ids", "ids.txt", "[72, 195 169]\n", parse_ids),
  };
}

}  // namespace

std::vector<FuzzTarget> fuzz_targets() {
  std::vector<FuzzTarget> targets = {
      {"count", "1_024.5k",
       [](std::string_view input) { insist(parse_count(input) >= 0, "no negative count"); }},
      {"bytes", "1.5GiB",
       [](std::string_view input) { insist(parse_bytes(input) >= 0, "no negative size"); }},
      {"seconds", "1.5min",
       [](std::string_view input) { insist(parse_seconds(input) >= 0, "no negative time"); }},
      {"recompute", "full:4,selective:6,none:2",
       [](std::string_view input) { insist(parse_policy(input, 12).size() == 12, "one level a layer"); }},
  };
  const auto scratch = std::make_shared<const TemporaryFolder>();
  for (const auto& more : {stored_run_targets(scratch), text_and_data_targets(scratch)}) {
    targets.insert(targets.end(), more.begin(), more.end());
  }
  return targets;
}

bool accepts(const FuzzTarget& target, std::string_view input) {
  try {
    target.parse(input);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace gptsmith::test
