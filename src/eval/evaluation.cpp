#include "eval/evaluation.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/progress.h"
#include "core/stopwatch.h"
#include "core/units.h"
#include "eval/close_calls.h"
#include "eval/preferences.h"
#include "eval/scorer.h"
#include "eval/statistics.h"
#include "infer/loaded_model.h"
#include "io/files.h"
#include "io/json.h"
#include "runtime/devices.h"

namespace gptsmith {
namespace {

int64_t checked_context(const EvalSettings& settings, const ModelFiles& files) {
  const int64_t context = settings.context.value_or(files.config().usual_context());
  if (context > files.config().context) {
    throw InputError("[[context={}]] is more than the model's, {}", context, files.config().context);
  }
  return context;
}

void check_reference(const ModelFiles& reference, const ModelFiles& files, const Tokenizer* tokenizer,
                     int64_t context) {
  const std::string& name = reference.location().name();
  const auto theirs = reference.tokenizer();
  if (theirs && tokenizer != nullptr && theirs->identity() != tokenizer->identity()) {
    throw InputError("[[reference={}]] has the tokenizer {}, and the model {}; they must share one", name,
                     theirs->identity(), tokenizer->identity());
  }
  if (reference.config().vocab != files.config().vocab) {
    throw InputError("[[reference={}]] has a vocabulary of {}, and the model {}; they must share one", name,
                     reference.config().vocab, files.config().vocab);
  }
  if (reference.config().context < context) {
    throw InputError("[[reference={0}]] reads only {1} tokens at once; add [[context={1}]]", name,
                     reference.config().context);
  }
}

struct Scores {
  std::vector<Outcome> outcomes;
  double seconds = 0;
  Precision precision = Precision::automatic;
};

Scores score_task(const EvalSettings& settings, const Task& task, const ModelFiles& files,
                  const std::optional<ModelFiles>& reference_files) {
  const std::shared_ptr<Backend> backend = open_device(settings.device);
  notice("device: {}", describe_device(*backend, settings.device.thread_count()));
  LoadedModel loaded(files, backend);
  std::optional<LoadedModel> loaded_reference;
  if (reference_files) loaded_reference.emplace(*reference_files, backend);

  const auto with_scorer = [&](const Model& model, const std::function<void(const Scorer&)>& use) {
    std::optional<Model> reference;
    if (loaded_reference) reference.emplace(loaded_reference->on(model.backend(), model.arena()));
    use(Scorer(model, {.context = checked_context(settings, files),
                       .batch_tokens = settings.batch_tokens.value_or(backend->traits().useful_tokens),
                       .head_rows = backend->traits().useful_head_rows,
                       .reference = reference ? &*reference : nullptr,
                       .threads = settings.device.thread_count()}));
  };
  const Footprint needs =
      loaded.footprint([&](const Model& model) { with_scorer(model, &Scorer::score_full_batch); });
  if (needs.total_bytes() > backend->free_memory()) {
    throw InputError(
        "scoring needs {} beside the weights, and {} is free; lower [[batch-tokens]] or [[context]]",
        format_bytes(needs.total_bytes()), format_bytes(backend->free_memory()));
  }
  const Model model = loaded.with_memory(needs);

  Scores scores{.precision = backend->describe().precision};
  SingleProcess alone;
  const Stopwatch clock;
  Progress progress(settings.task.task, task.items(), Progress::Unit::items);
  with_scorer(model, [&](const Scorer& scorer) {
    scores.outcomes = scorer.score(task, alone, [&](int64_t items) { progress.advance(items); });
  });
  scores.seconds = clock.seconds();
  return scores;
}

// A precision that the user named is left as it is.
Scores score_with_close_calls(EvalSettings settings, const Task& task, const ModelFiles& files,
                              const std::optional<ModelFiles>& reference) {
  Scores scores = score_task(settings, task, files, reference);
  const CloseCalls close_calls(task, scores.outcomes, scores.precision);
  if (settings.device.precision != Precision::automatic || close_calls.items() == 0) return scores;
  notice("scoring the close calls again: {} of {} items", close_calls.items(), task.items());
  settings.device.precision = Precision::fp32;
  const Scores exact = score_task(settings, close_calls, files, reference);
  close_calls.settle(exact.outcomes, scores.outcomes);
  scores.seconds += exact.seconds;
  return scores;
}

std::string details_text(const Task& task, std::span<const Outcome> outcomes) {
  const int64_t width = task.outcomes_per_item();
  std::string lines;
  for (int64_t item = 0; item < task.items(); ++item)
    lines += json_text(task.details(item, outcomes.subspan(item * width, width))) + '\n';
  return lines;
}

}  // namespace

void EvalSettings::declare(SettingTable& table) {
  table.text("MODEL", model, "A model folder, a checkpoint, a run or a hub name").required();
  task.declare(table);
  task.text.declare(table);
  table
      .count("context", context,
             "The most tokens that the model reads at once (default: all, or with rotary positions 1024)")
      .at_least(1);
  table.count("batch-tokens", batch_tokens, "Tokens scored at a time; it changes only speed and memory")
      .between(1, kMaxContext);
  table
      .text("reference", reference,
            "Also report the KL divergence from this model; for preferences, rewards are against it")
      .shown_as("MODEL");
  table.number("dpo-beta", dpo_beta, "preferences: what scales those rewards (default: 0.1)")
      .between(1e-6, 1e3);
  table.idle_if(
      {"dpo-beta"}, [this] { return task.task != "preferences" || !reference; },
      "it needs [[task=preferences]] and [[reference]]");
  table.text("details", details, "Write each item's result to this new JSONL file")
      .shown_as("FILE")
      .names_output();
  device.declare(table);
  table.idle_if(
      {"encoding", "replace-invalid"}, [this] { return task.task == "loss"; },
      "[[task=loss]] reads tokens, not text");
  table.idle_if(
      {"threads"}, [this] { return device.device == Device::cuda && !reference; }, "the work is the GPU's");
}

Evaluation evaluate(EvalSettings settings) {
  settings.task.checked_variant();
  std::optional<StagedFile> details;
  if (settings.details) {
    require_new_file(*settings.details);
    details.emplace(*settings.details);
  }

  const ModelFiles files(settings.model);
  const int64_t context = checked_context(settings, files);
  const auto tokenizer = settings.task.task == "loss" ? files.tokenizer() : files.require_tokenizer();
  std::optional<ModelFiles> reference;
  if (settings.reference)
    check_reference(reference.emplace(*settings.reference), files, tokenizer.get(), context);
  const auto task = load_task(settings.task, {tokenizer.get(), files.config().vocab, context});

  const bool has_rewards = reference && settings.task.task == "preferences";
  const Scores scores =
      score_with_close_calls(settings, *task, files, has_rewards ? std::nullopt : reference);
  Report report = task->report(scores.outcomes);
  if (has_rewards) {
    settings.context = context;
    const Scores theirs = score_task(settings, *task, *reference, std::nullopt);
    report = PreferenceTask::preference_report(scores.outcomes, losses_of(theirs.outcomes),
                                               settings.dpo_beta.value_or(kUsualDpoBeta));
  } else if (reference) {
    report.figures.push_back(per_token("kl_divergence", scores.outcomes, &Outcome::divergence));
  }
  for (const Outcome& outcome : scores.outcomes) {
    if (!std::isfinite(outcome.loss + outcome.divergence)) {
      throw Error("{} gives losses that are not finite; check it with `gptsmith inspect`", settings.model);
    }
  }
  if (details) {
    details->file().write(details_text(*task, scores.outcomes));
    details->commit();
  }
  return {report, task->procedure(), scores.precision, scores.seconds};
}

}  // namespace gptsmith
