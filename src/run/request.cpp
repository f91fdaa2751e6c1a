#include "run/request.h"

#include <algorithm>
#include <bit>

namespace gptsmith {

void StepSettings::declare(SettingTable& table) {
  using enum Effect;
  model.declare(table);
  lora.declare(table);

  table.section("Batch");
  table.count("batch-tokens", batch_tokens, "Tokens in a whole step, a multiple of the context")
      .between(1, 1 << 28)
      .affects(mathematics);
  table.count("micro-batch", memory.micro_batch, "Sequences at a time; by default, chosen to fit")
      .between(1, kMostMicroBatchTokens)
      .affects(last_bits);
  table.count("ranks", ranks, "Processes to start on this machine")
      .between(1, 1024)
      .affects(none)
      .not_stored();
  table.count("lanes", lanes, "Parts of a step that are summed apart; by default, the ranks")
      .between(1, 1 << 16)
      .affects(mathematics);
  table.duration("collective-timeout", collective_timeout, "How long a rank waits for the others")
      .at_least(1)
      .affects(none);
  table.count("seed", seed, "Decides the initial weights, the data order and all else that is random")
      .affects(mathematics);

  table.section("Update");
  table
      .choice("optimizer", algorithm, {"adamw", "muon"},
              "The update rule; by default muon for a model that train picks, else adamw")
      .affects(fixed);
  update.declare(table);
  table.idle_if(
      {"muon-momentum", "muon-scale"}, [this] { return algorithm == Algorithm::adamw; },
      "the optimizer is AdamW, and it is for [[optimizer=muon]]");

  table.section("Memory");
  table.bytes("memory-budget", memory.budget, "The most memory to use; by default, what is available")
      .affects(none)
      .per_rank();
  table.text("recompute", memory.recompute, "What to compute again; or by layer, as in full:4,none:8")
      .shown_as("auto|none|selective|full|sqrt")
      .affects(none);
  table.count("head-rows", memory.head_rows, "Tokens whose logits exist at a time, a multiple of 256")
      .between(kHeadGranule, kMostMicroBatchTokens)
      .affects(last_bits);
  table.choice("optimizer-state", update.state, {"fp32", "bf16"}, "The type of Adam's two moments")
      .affects(mathematics);

  device.declare(table);
  table
      .choice("forward-precision", forward, {"int16", "int8"},
              "With [[precision=int8]], that of the forward pass; by default int16 with [[from]], else int8")
      .affects(mathematics)
      .since_version(2);
}

void ObjectiveSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Distillation and DPO");
  table.text("teacher", teacher, "Learn this model's distribution over each next token")
      .shown_as("MODEL")
      .affects(mathematics)
      .per_rank()
      .since_version(2);
  table.number("dpo-beta", dpo_beta, "On preferences, how strongly to hold to the reference (default: 0.1)")
      .between(1e-6, 1e3)
      .affects(mathematics)
      .since_version(2);
  table
      .text("reference", reference,
            "On preferences, the model that rewards are measured from (default: [[from]])")
      .shown_as("MODEL")
      .affects(mathematics)
      .per_rank()
      .since_version(2);
}

void LengthSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Length");
  table.count("steps", steps, "Updates to make").between(1, kMostSteps).affects(mathematics);
  table.number("epochs", epochs, "Or passes over the data").between(1e-9, 1e9).affects(mathematics);
  table.count("tokens", tokens, "Or tokens to train on").at_least(1).affects(mathematics);
  table.exclusive({"steps", "epochs", "tokens"});
  // It acts only through the settings that it picks.
  table.duration("time", seconds, "Pick the model and length, where not given, to take roughly this long")
      .between(1, 1e9)
      .affects(none);
  table.count("stop-at", stop_at, "Save and exit at this step, with the schedule unchanged")
      .shown_as("STEP")
      .affects(none)
      .not_stored();
}

void RateSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Learning rate");
  table.number("lr", peak, "The peak rate; by default, suited to the width").at_least(0).affects(mathematics);
  table
      .number("min-lr", floor,
              "The final rate; by default a tenth of the peak, or 0 for a qwen3 that train picks")
      .at_least(0)
      .affects(mathematics);
  table.count("warmup", warmup, "Steps of linear rise; by default, suited to the run and at most 715")
      .affects(mathematics);
  table.choice("schedule", schedule, {"cosine", "wsd", "linear", "constant"}, "How the rate falls")
      .affects(mathematics);
  table
      .count("decay-steps", decay_steps,
             "For wsd, the steps of the final fall; by default a fifth of the run, or two thirds for a qwen3 "
             "that train picks")
      .affects(mathematics);
  table.idle_if(
      {"min-lr"}, [this] { return schedule == Schedule::Kind::constant; },
      "the rate does not fall with [[schedule=constant]]");
  table.idle_if(
      {"min-lr"}, [this] { return schedule == Schedule::Kind::wsd && decay_steps == 0; },
      "[[decay-steps]] is 0");
}

void WatchSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Watching");
  table.count("log-every", log_every, "Print every Nth step; by default all, or on a terminal one every 3 s")
      .affects(none);
  table.count("eval-every", eval_every, "Steps between validations, and one at the end; 0 for none")
      .affects(none);
  table.count("eval-tokens", eval_tokens, "Validation tokens to score each time").at_least(1).affects(none);
  table.list("eval-task", eval_tasks, "Also run a task of `eval`; may be repeated. none drops a run's tasks")
      .shown_as("TASK[:VARIANT]=PATH")
      .affects(none);
  table
      .count("eval-task-every", eval_task_every,
             "Steps between runs of those tasks (default: [[eval-every]])")
      .affects(none);
  table.count("eval-task-limit", eval_task_limit, "Items, or tokens, to score of each task")
      .at_least(1)
      .affects(none);
  table.text("eval-task-template", eval_task_template, "For those of choices, as the template of `eval`")
      .affects(none)
      .since_version(2);
  table.count("sample-every", sample_every, "Steps between samples, and some at the end; 0 for none")
      .affects(none);
  table
      .text("sample-prompt", sample_prompt,
            "The text that samples continue, or on chats the message that they answer")
      .affects(none);
  table.count("sample-tokens", sample_tokens, "Tokens in a sample").between(1, 1e6).affects(none);
  table.count("samples", samples, "Samples each time").between(1, 1000).affects(none);
  table.idle_if({"eval-tokens"}, [this] { return eval_every == 0; }, "[[eval-every]] is 0");
  table.idle_if(
      {"eval-task-every", "eval-task-limit", "eval-task-template"}, [this] { return eval_tasks.empty(); },
      "there is no [[eval-task]]");
  table.idle_if(
      {"eval-task", "eval-task-limit"}, [this] { return eval_task_every == 0; }, "[[eval-task-every]] is 0");
  table.idle_if(
      {"sample-prompt", "sample-tokens", "samples"}, [this] { return sample_every == 0; },
      "[[sample-every]] is 0");
}

void SaveSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Saving");
  table.count("save-every", every, "Steps between checkpoints; 0 leaves it to [[save-interval]]")
      .affects(none);
  table
      .duration("save-interval", interval_seconds,
                "The longest time between checkpoints, such as 30m; 0 for no limit")
      .affects(none);
  table.count("keep", keep, "How many of the latest checkpoints stay, besides the best and the milestones")
      .at_least(1)
      .affects(none);
  table.count("milestone-every", milestone_every, "Steps between checkpoints that stay for good")
      .affects(none);
  table
      .toggle("log-milestones", log_milestones,
              "Also at steps 0, 1, 2, 4, 8 and so on, up to [[milestone-every]]")
      .affects(none);
  table.toggle("milestone-weights-only", milestone_weights_only, "Drop the optimizer state of old milestones")
      .affects(none);
  table.idle_if(
      {"milestone-weights-only"}, [this] { return milestone_every == 0 && !log_milestones; },
      "there are no milestones without [[milestone-every]] or [[log-milestones]]");
}

bool SaveSettings::is_milestone(int64_t step) const {
  const bool is_early = milestone_every == 0 || step < milestone_every;
  if (log_milestones && is_early && std::popcount(static_cast<uint64_t>(step)) <= 1) return true;
  return !is_early && step % milestone_every == 0;
}

void GuardSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Guards");
  table
      .number("spike-z", spike_z,
              "Examine a batch whose loss or gradient norm is this many deviations high; 0 for never")
      .at_least(0)
      .affects(mathematics);
  table.count("spike-window", spike_window, "The recent steps that it is compared with")
      .between(2, 10'000)
      .affects(mathematics);
  table
      .count("rewind-after", rewind_after,
             "Rewind after this many skips or signs of damage within [[rewind-steps]]")
      .between(1, 10'000)
      .affects(mathematics);
  table.count("rewind-steps", rewind_steps, "The batches left out on each side of those")
      .between(1, 1e9)
      .affects(mathematics);
  table.count("max-rewinds", max_rewinds, "The most rewinds in a run").between(0, 1000).affects(mathematics);
  table
      .count("replay-every", replay_every,
             "Compute every Nth step twice, to catch faulty hardware; 0 for never")
      .affects(none);
  table.count("patience", patience, "Stop after this many validations without a new best; 0 for never")
      .affects(none);
  table.idle_if({"spike-window"}, [this] { return spike_z == 0; }, "[[spike-z]] is 0");
}

void StartSettings::declare(SettingTable& table) {
  table.section("Resuming");
  table.toggle("resume", resume, "Continue the run in [[out]], or start it if there is none");
  table
      .list("allow-change", allowed_changes,
            "Settings that may differ from the run's, as in steps,lr; or data")
      .shown_as("NAMES");
  table.count("back-to", back_to, "Resume from this checkpoint, with its settings, and set later ones aside")
      .shown_as("STEP");
  table.text("branch", branch, "Start a run that decays the rate from this stable-phase checkpoint")
      .shown_as("CHECKPOINT");
}

void RunRequest::declare(SettingTable& table) {
  using enum Effect;
  table.section("Run");
  // The paths may change. The data is compared by its contents.
  table.text("data", data, "A folder that prepare made, or another tool's shards")
      .shown_as("DATA")
      .affects(none)
      .per_rank();
  table.list("mix", mix, "Or several, each with its share of the batches; repeat it for each")
      .shown_as("DATA=WEIGHT")
      .affects(none)
      .per_rank()
      .since_version(2);
  table.exclusive({"data", "mix"});
  table.text("out", out, "The folder for the run's settings, metrics and checkpoints")
      .shown_as("RUN")
      .names_output()
      .affects(none)
      .not_stored();
  table.choice("shuffle", shuffle, {"full", "none"}, "A new order each epoch, or file order")
      .affects(mathematics);
  length.declare(table);
  rate.declare(table);
  step.declare(table);
  objective.declare(table);
  watch.declare(table);
  saving.declare(table);
  guards.declare(table);
}

std::vector<DataSource> RunRequest::sources() const {
  if (data) return {{*data}};
  std::vector<DataSource> all(mix.size());
  std::ranges::transform(mix, all.begin(), parse_source);
  return all;
}

Schedule RunRequest::schedule() const {
  return {.kind = rate.schedule,
          .peak = rate.peak.value(),
          .floor = rate.floor.value(),
          .warmup = rate.warmup.value(),
          .steps = length.steps.value(),
          .decay_steps = rate.decay_steps.value_or(0)};
}

WindowOptions RunRequest::window_options() const {
  return {.context = step.model.context.value() * (objective.dpo_beta ? 2 : 1),
          .seed = static_cast<uint64_t>(step.seed),
          .shuffle = shuffle == Shuffle::full,
          .holds_pairs = objective.dpo_beta.has_value()};
}

}  // namespace gptsmith
