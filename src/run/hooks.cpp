#include "run/hooks.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "core/units.h"
#include "eval/likelihood.h"
#include "eval/preferences.h"
#include "eval/scorer.h"
#include "infer/generate.h"
#include "run/sample_prompt.h"

namespace gptsmith {
namespace {

bool falls_due(int64_t every, int64_t step, bool is_last) {
  return every > 0 && (is_last || step % every == 0);
}

void break_off_if_asked(const HookContext& context) {
  if (context.interrupts.stop_reason() != 0) throw Error("the run was asked to stop");
}

void try_to(std::string_view what, const HookContext& context, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    if (context.interrupts.stop_reason() != 0) return;
    context.metrics.intervention(context.step, "watch_failed",
                                 fmt::format("going on without {}: {}", what, error.what()));
  }
}

// A plan has room to score one window at a time. This scores more at once where the steps have left room.
class ScoringHook : public Hook {
 public:
  explicit ScoringHook(const RunConfig& config)
      : config_(config), options_{.context = config.step.sequence_length()} {}

  Footprint footprint(const Traits& traits) const final {
    return footprint_at(traits, {.context = options_.context});
  }

  void open(const Mixture& data, const Traits& traits, const MemoryPlan& plan) final {
    load(data);
    for (int64_t windows = plan.layout.micro_batch; windows > 0; windows /= 2) {
      const ScorerOptions larger{.context = options_.context,
                                 .batch_tokens = windows * options_.context,
                                 .head_rows = plan.layout.head_rows};
      Footprint both = footprint_at(traits, larger);
      both.include(plan.footprint);
      if (both.total_bytes() > plan.footprint.total_bytes()) continue;
      options_ = larger;
      return;
    }
  }

 protected:
  const RunConfig& config() const { return config_; }
  virtual void load(const Mixture& data) = 0;

  // The ranks share the work, and all get the result.
  std::vector<Outcome> outcomes_of(const Task& task, const Model& model, const HookContext& context) const {
    const auto on_progress = [&](int64_t /*items*/) { break_off_if_asked(context); };
    return Scorer(model, options_).score(task, context.communicator, on_progress);
  }
  Report score(const Task& task, const Model& model, const HookContext& context) const {
    return task.report(outcomes_of(task, model, context));
  }

 private:
  Footprint footprint_at(const Traits& traits, const ScorerOptions& options) const {
    return footprint_of(traits, config_.step.model,
                        [&](const Model& model) { Scorer(model, options).score_full_batch(); });
  }

  const RunConfig& config_;
  ScorerOptions options_;
};

// The loss on the same validation tokens each time, whatever the seed, the micro-batch or the ranks. A
// mixture's is the mean of its sources' losses by their shares, and they have equal parts of the tokens. On
// preferences it is DPO's loss. With a teacher it is still the next token's.
class ValidationHook final : public ScoringHook {
 public:
  ValidationHook(const RunConfig& config, const Tokenizer* tokenizer)
      : ScoringHook(config), tokenizer_(tokenizer) {}

  bool is_due(int64_t step, bool is_last) const override {
    return !parts_.empty() && falls_due(config().watch.eval_every, step, is_last);
  }

  void run(const HookContext& context) override {
    try_to("this validation", context, [&] {
      const ValidationLoss result = measure(context.trainer.model(context.arena), context);
      context.metrics.validation(context.step, result);
      context.best_loss.note(context.step, result.loss);
      if (const auto& average = context.trainer.average(); average && context.step > 0)
        context.metrics.average_validation(context.step,
                                           measure(average->model(context.arena), context).loss);
    });
  }

 private:
  struct Part {
    const Mixture::Source& source;
    std::unique_ptr<Task> task;
    std::optional<double> bytes;  // Of the scored text, once it has been counted.
  };

  void load(const Mixture& data) override {
    is_mixed_ = data.is_mixed();
    const int64_t tokens =
        divide_up(std::min<int64_t>(config().watch.eval_tokens, 1e18), std::ssize(data.sources()));
    for (const Mixture::Source& source : data.sources()) {
      if (source.dataset.has_pairs()) {
        load_pairs(source, tokens);
      } else if (source.dataset.tokens(Split::val) > 1) {
        parts_.push_back({source, loss_task(source.dataset, Split::val, config().step.context, tokens)});
      } else if (is_mixed_) {
        notice("{} has no validation split, so it has no part in the validation loss",
               source.dataset.folder().string());
      }
    }
  }

  // The first ones, until they have that many tokens.
  void load_pairs(const Mixture::Source& source, int64_t tokens) {
    const auto pairs =
        std::make_shared<const Pairs>(source.dataset, Split::val, config().step.sequence_length());
    int64_t count = 0;
    while (count < pairs->size() && tokens > 0) tokens -= pairs->tokens_in(count++);
    if (count > 0) parts_.push_back({source, std::make_unique<PreferenceTask>(pairs, count)});
  }

  ValidationLoss measure_pairs(const Model& model, const HookContext& context) const {
    const std::vector<Outcome> outcomes = outcomes_of(*parts_[0].task, model, context);
    const Report report =
        PreferenceTask::preference_report(outcomes, context.reference_losses, config().step.dpo_beta.value());
    ValidationLoss result{
        .loss = report.figures[2].value,
        .figures = {{"accuracy", report.figures[0].value}, {"margin", report.figures[1].value}}};
    for (const Outcome& outcome : outcomes) result.tokens += static_cast<int64_t>(outcome.tokens);
    return result;
  }

  ValidationLoss measure(const Model& model, const HookContext& context) {
    if (config().step.dpo_beta) return measure_pairs(model, context);
    ValidationLoss result;
    double shares = 0;
    double nats_per_byte = 0;
    for (auto& [source, task, bytes] : parts_) {
      const Report report = score(*task, model, context);
      const double loss = report.figures.front().value;
      result.loss += source.share * loss;
      result.tokens += report.count;
      shares += source.share;
      if (is_mixed_) result.by_source.emplace_back(source.name, loss);
      if (tokenizer_ == nullptr || context.communicator.rank() != 0) continue;
      if (!bytes) bytes = scored_bytes(*task, *tokenizer_);
      nats_per_byte += source.share * loss * static_cast<double>(report.count) / *bytes;
    }
    result.loss /= shares;
    if (std::isnormal(nats_per_byte)) result.bits_per_byte = nats_per_byte / shares / std::numbers::ln2;
    return result;
  }

  const Tokenizer* tokenizer_;
  std::vector<Part> parts_;  // The sources that have a validation split.
  bool is_mixed_ = false;
};

class TaskHook final : public ScoringHook {
 public:
  TaskHook(const RunConfig& config, std::vector<NamedTask> tasks)
      : ScoringHook(config), tasks_(std::move(tasks)) {}

  bool is_due(int64_t step, bool is_last) const override {
    return !tasks_.empty() && step > 0 && falls_due(config().watch.task_every, step, is_last);
  }

  void run(const HookContext& context) override {
    for (const NamedTask& named : tasks_) {
      try_to("the task " + named.name, context, [&] {
        context.metrics.task(context.step, named.name,
                             score(*named.task, context.trainer.model(context.arena), context));
      });
    }
  }

 private:
  void load(const Mixture& /*data*/) override {}

  std::vector<NamedTask> tasks_;
};

// Samples draw from a random stream of their own, the same one each time, so what changes from one to the
// next is the model alone.
class SampleHook final : public Hook {
 public:
  SampleHook(const RunConfig& config, const Tokenizer* tokenizer) : config_(config), tokenizer_(tokenizer) {}

  Footprint footprint(const Traits& traits) const override {
    const int64_t tokens = most_prompt_tokens(config_, tokenizer_);
    const std::vector<Token> blank(std::clamp<int64_t>(tokens, 1, config_.step.model.context));
    return footprint_of(traits, config_.step.model, largest_call_of(request_for(blank)));
  }

  void open(const Mixture& data, const Traits& /*traits*/, const MemoryPlan& /*plan*/) override {
    if (tokenizer_ != nullptr) prompt_ = sample_prompt(config_, *tokenizer_, data.leader());
  }

  bool is_due(int64_t step, bool is_last) const override {
    return tokenizer_ != nullptr && step > 0 && falls_due(config_.watch.sample_every, step, is_last);
  }

  void run(const HookContext& context) override {
    if (context.communicator.rank() != 0) return;
    try_to("these samples", context, [&] {
      const TextListener on_text = [&](int64_t /*sample*/, std::string_view /*text*/) {
        break_off_if_asked(context);
      };
      context.metrics.samples(
          context.step, prompt_.shown,
          generate(context.trainer.model(context.arena), *tokenizer_, request_for(prompt_.tokens), on_text));
    });
  }

 private:
  GenerationRequest request_for(std::vector<Token> prompt) const {
    return {.prompt = std::move(prompt),
            .tokens = config_.watch.sample_tokens,
            .samples = config_.watch.samples,
            .stream = RandomStream(config_.step.seed, Purpose::sampling),
            .stops = prompt_.stops};
  }

  const RunConfig& config_;
  const Tokenizer* tokenizer_;
  SamplePrompt prompt_;
};

}  // namespace

std::vector<std::unique_ptr<Hook>> hooks_of(const RunConfig& config, const Tokenizer* tokenizer,
                                            std::vector<NamedTask> tasks) {
  std::vector<std::unique_ptr<Hook>> hooks;
  if (config.watch.eval_every > 0) hooks.push_back(std::make_unique<ValidationHook>(config, tokenizer));
  if (!config.watch.tasks.empty()) hooks.push_back(std::make_unique<TaskHook>(config, std::move(tasks)));
  if (config.watch.sample_every > 0) hooks.push_back(std::make_unique<SampleHook>(config, tokenizer));
  return hooks;
}

}  // namespace gptsmith
