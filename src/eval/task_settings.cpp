#include "eval/task_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/events.h"
#include "core/units.h"
#include "corpus/corpus_reader.h"
#include "corpus/pair_encoding.h"
#include "eval/choices.h"
#include "eval/hellaswag.h"
#include "eval/lambada.h"
#include "eval/likelihood.h"
#include "eval/preferences.h"
#include "io/files.h"

namespace gptsmith {
namespace {

void require_room(const TaskSettings& settings, const TaskModel& model, int64_t bytes) {
  if (bytes > model.most_bytes)
    throw TaskTooLarge("{} takes more memory than the {} that is left", settings.data,
                       format_bytes(model.most_bytes));
}

// Calls add() with each record up to the limit. Its errors get the record's place.
void add_record_values(const TaskSettings& settings, const TaskModel& model, const Task& task,
                       const std::function<void(const RecordValue&, const std::string&)>& add) {
  int64_t count = 0;
  ReadOptions reading = settings.reading;
  reading.text = settings.text;
  for_each_record_value(settings.data, reading, [&](const RecordValue& record, const std::string& where) {
    try {
      add(record, where);
    } catch (const InputError& error) {
      if (std::string_view(error.what()).starts_with(where)) throw;
      throw InputError("{}: {}", where, error.what());
    }
    require_room(settings, model, task.bytes());
    return ++count != settings.limit;
  });
}

void add_records(const TaskSettings& settings, const TaskModel& model, const Task& task,
                 const std::function<void(const JsonValue&)>& add) {
  add_record_values(settings, model, task, [&](const RecordValue& record, const std::string& where) {
    add(JsonValue::parse(record.json(), where));
  });
}

std::unique_ptr<Task> load_choices(const TaskSettings& settings, const TaskModel& model) {
  std::shared_ptr<const Tokenizer> tokenizer(std::shared_ptr<void>(), model.tokenizer);  // It is not owned.
  std::optional<ChatTemplate> chat;
  if (settings.checked_variant() == "chat") {
    tokenizer = ready_for_chat(tokenizer, std::nullopt);
    chat.emplace(*tokenizer);
  }
  auto task = std::make_unique<Choices>(settings.wording, chat ? &*chat : nullptr, settings.answers_from,
                                        model.context);
  add_record_values(settings, model, *task, [&](const RecordValue& record, const std::string& /*where*/) {
    task->add(record, *tokenizer);
  });
  task->settle_answers();
  task->point_out_slips();
  return task;
}

// The original files hold a number, and the hub's a string, which is empty in the test split.
int64_t hellaswag_label(const JsonValue& record) {
  if (!record.has("label") || record["label"].raw() == "") {
    throw InputError("the record has no \"label\"; the test split has none, so use the validation split");
  }
  const JsonValue label = record["label"];
  if (!label.raw().is_string()) return label.integer();
  int64_t value = 0;
  const char* const end = label.text().data() + label.text().size();
  const auto [rest, error] = std::from_chars(label.text().data(), end, value);
  if (error != std::errc() || rest != end) label.refuse("the number of an ending");
  return value;
}

std::unique_ptr<Task> load_hellaswag(const TaskSettings& settings, const TaskModel& model) {
  const bool is_harness = settings.checked_variant() == "harness";
  auto task = std::make_unique<HellaSwag>(
      is_harness ? HellaSwag::Variant::harness : HellaSwag::Variant::nanogpt, model.context);
  bool has_split = false;
  add_records(settings, model, *task, [&](const JsonValue& fields) {
    HellaSwagRecord record;
    for (const JsonValue& ending : fields["endings"].elements()) record.endings.push_back(ending.text());
    if (is_harness) record.activity_label = fields["activity_label"].text();
    if (is_harness && fields.has("ctx_a")) {
      record.ctx_a = fields["ctx_a"].text();
      record.ctx_b = fields["ctx_b"].text();
    } else {
      record.ctx = fields["ctx"].text();
      record.split_context();
      has_split = is_harness;
    }
    record.label = hellaswag_label(fields);
    task->add(record, *model.tokenizer);
  });
  if (has_split)
    notice("{} has no ctx_a and ctx_b, so ctx is split after its last full sentence", settings.data);
  return task;
}

std::unique_ptr<Task> load_lambada(const TaskSettings& settings, const TaskModel& model) {
  const bool is_word = settings.checked_variant() == "last-word";
  auto task = std::make_unique<Lambada>(is_word ? Lambada::Variant::last_word : Lambada::Variant::last_token,
                                        model.context);
  add_records(settings, model, *task,
              [&](const JsonValue& fields) { task->add(fields["text"].text(), *model.tokenizer); });
  return task;
}

std::unique_ptr<Task> load_perplexity(const TaskSettings& settings, const TaskModel& model) {
  const int64_t stride = settings.stride.value_or(model.context);
  if (stride > model.context) {
    throw InputError("[[stride={}]] would skip tokens; the most is the context, {}", stride, model.context);
  }
  if (is_data_folder(settings.data)) {
    throw InputError("{} is a data folder; give a text file, or use [[task=loss]]", settings.data);
  }
  ReadOptions reading = settings.reading;
  reading.text = settings.text;
  // As in training, the end-of-text token goes before each of several documents.
  const std::optional<Token> divider = model.tokenizer->end_of_text();
  std::deque<Token> tokens;
  const auto add = [&](std::string_view text, bool starts_document) {
    if (starts_document && divider) tokens.push_back(*divider);
    try {
      std::ranges::copy(starts_document ? model.tokenizer->encode_start(text) : model.tokenizer->encode(text),
                        std::back_inserter(tokens));
    } catch (const InputError& error) {
      throw InputError("{}: {}", settings.data, error.what());
    }
    const bool has_enough = settings.limit && std::ssize(tokens) - 2 >= *settings.limit;
    if (has_enough) tokens.resize(*settings.limit + 2);
    require_room(settings, model, perplexity_task_bytes(std::ssize(tokens), stride));
    return !has_enough;
  };
  const bool are_several = read_documents(settings.data, reading, settings.given, *model.tokenizer, add);
  if (!are_several && divider && !tokens.empty()) tokens.pop_front();
  if (tokens.size() < 2)
    throw InputError("{} has fewer than two tokens, so none can be scored", settings.data);
  if (settings.limit && *settings.limit < std::ssize(tokens)) tokens.resize(*settings.limit + 1);
  return perplexity_task(std::move(tokens), *model.tokenizer, model.context, stride);
}

Dataset open_dataset(const TaskSettings& settings, const TaskModel& model) {
  Dataset dataset(settings.data);
  if (model.tokenizer != nullptr && model.tokenizer->identity() != dataset.tokenizer_identity()) {
    throw InputError(
        "{} was made with the tokenizer {}, and the model has {}; prepare it with [[tokenizer=MODEL]]",
        settings.data, dataset.tokenizer_identity(), model.tokenizer->identity());
  }
  if (dataset.vocab_size() > model.vocab) {
    throw InputError(
        "{} has a vocabulary of {}, and the model only {}; prepare it with the model's tokenizer",
        settings.data, dataset.vocab_size(), model.vocab);
  }
  if (dataset.tokens(settings.split) < 2) {
    throw InputError("{} has no {} split; choose the other with [[split]]", settings.data,
                     name_of(settings.split));
  }
  return dataset;
}

std::unique_ptr<Task> load_loss(const TaskSettings& settings, const TaskModel& model) {
  if (is_file(settings.data)) {
    throw InputError("{} is a file; give a folder that `prepare` made, or use [[task=perplexity]]",
                     settings.data);
  }
  return loss_task(open_dataset(settings, model), settings.split, model.context, settings.limit);
}

std::unique_ptr<Task> load_preferences(const TaskSettings& settings, const TaskModel& model) {
  auto task = std::make_unique<PreferenceTask>();
  int64_t dropped = 0;
  if (is_data_folder(settings.data)) {
    const Dataset dataset = open_dataset(settings, model);
    if (!dataset.has_pairs())
      throw InputError("{} holds no pairs; prepare them with [[preferences]]", settings.data);
    const auto pairs = std::make_shared<const Pairs>(dataset, settings.split, model.context);
    task = std::make_unique<PreferenceTask>(pairs,
                                            std::min(pairs->size(), settings.limit.value_or(pairs->size())));
    dropped = pairs->dropped();
  } else {
    read_pairs(settings.data, {.read = {.text = settings.text}, .pairs_are_chats = settings.pairs_are_chats},
               *model.tokenizer, [&](Pair pair) {
                 if (!fits_context(pair, model.context)) return ++dropped > 0;
                 task->add(std::move(pair), model.context);
                 require_room(settings, model, task->bytes());
                 return task->items() != settings.limit;
               });
  }
  if (dropped > 0) notice("pairs left out because the prompt fills the context: {}", format_count(dropped));
  return task;
}

struct TaskKind {
  std::string name;
  std::vector<std::string> variants;  // The default first.
  std::unique_ptr<Task> (*load)(const TaskSettings&, const TaskModel&);
};

TaskKind task_kind(const std::string& name) {
  std::vector<std::string> names;
  for (const TaskKind& kind : {TaskKind{"loss", {}, load_loss},
                               {"perplexity", {}, load_perplexity},
                               {"hellaswag", {"nanogpt", "harness"}, load_hellaswag},
                               {"lambada", {"last-word", "last-token"}, load_lambada},
                               {"choices", {"plain", "chat"}, load_choices},
                               {"preferences", {}, load_preferences}}) {
    if (kind.name == name) return kind;
    names.push_back(kind.name);
  }
  if (const auto guess = closest_name(name, names))
    throw InputError("unknown task '{}'; did you mean {}?", name, *guess);
  throw InputError("unknown task '{}'; the tasks are {}", name, fmt::join(names, ", "));
}

}  // namespace

void TaskSettings::declare(SettingTable& table) {
  table.text("task", task, "What to measure")
      .shown_as("loss|perplexity|hellaswag|lambada|choices|preferences")
      .required();
  table
      .text("data", data,
            "loss: a data folder; perplexity: text or records; preferences: either; others: records, in "
            "JSONL, CSV or Parquet, or at hf://")
      .shown_as("PATH")
      .required();
  table
      .text("variant", variant,
            "hellaswag: nanogpt (default) or harness; lambada: last-word (default) or last-token; choices: "
            "plain (default) or chat")
      .shown_as("NAME");
  table.text(
      "template", wording,
      "choices: such as 'Q: {question}\\nA: {choice}'. {choices} lists them, and {letter} scores the letter");
  table.count("answers-from", answers_from, "choices: the number that stands for the first choice")
      .between(0, 1);
  table.idle_if(
      {"template", "answers-from"}, [this] { return task != "choices"; }, "it needs [[task=choices]]");
  table.count("limit", limit, "Score only this many items, or tokens for loss and perplexity").at_least(1);
  table.count("stride", stride, "perplexity: tokens from one window to the next (default: the context)")
      .at_least(1);
  table.toggle("keep-crlf", text.keep_line_ends, "perplexity: do not read CRLF as LF");
  table.choice("split", split, {"train", "val"}, "loss, preferences: the part of the data folder");
  table.toggle("chat", pairs_are_chats,
               "preferences: put a file's strings in the chat template, as `prepare` can");
  table.idle_if(
      {"chat"}, [this] { return task != "preferences"; },
      "it needs [[task=preferences]]. For choices, there is [[variant=chat]]");
  reading.declare(table);
}

std::string TaskSettings::checked_variant() const {
  const TaskKind kind = task_kind(task);
  if ((stride || text.keep_line_ends) && task != "perplexity") {
    throw InputError("{} is only for [[task=perplexity]]", spell_setting(stride ? "stride" : "keep-crlf"));
  }
  if ((!reading.text_field.empty() || reading.no_header) && task != "perplexity")
    throw InputError("[[text-field]] and [[no-header]] are only for [[task=perplexity]]");
  if ((reading.format != InputFormat::automatic || !reading.records.empty()) && task != "perplexity" &&
      task != "choices")
    throw InputError("[[format]] and [[records]] are only for [[task=perplexity]] and [[task=choices]]");
  if (split != Split::val && task != "loss" && task != "preferences")
    throw InputError("[[split]] is only for [[task=loss]] and [[task=preferences]]");
  if (!variant) return kind.variants.empty() ? "" : kind.variants.front();
  if (kind.variants.empty())
    throw InputError("the task {} has no variants, so leave out '{}'", task, *variant);
  if (std::find(kind.variants.begin(), kind.variants.end(), *variant) == kind.variants.end()) {
    throw InputError("{} has no variant '{}'; choose {}", task, *variant, fmt::join(kind.variants, " or "));
  }
  return *variant;
}

std::unique_ptr<Task> load_task(const TaskSettings& settings, const TaskModel& model) {
  settings.checked_variant();
  if (model.tokenizer == nullptr && settings.task != "loss") {
    throw InputError("the task {} needs a tokenizer, and the model has none", settings.task);
  }
  std::unique_ptr<Task> task = task_kind(settings.task).load(settings, model);
  if (task->items() == 0) throw InputError("{} holds no items", settings.data);
  require_room(settings, model, task->bytes());
  return task;
}

}  // namespace gptsmith
