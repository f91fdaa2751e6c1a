#include "train/settings.h"

#include "train/planner.h"

namespace gptsmith {

void ModelSettings::declare(Flags& flags) {
  flags.section("Model");
  flags.text("size", size, "One of OpenAI's shapes").shown_as("gpt2|gpt2-medium|gpt2-large|gpt2-xl");
  flags.text("from", from, "Start from these weights: a folder, a run or a hub name").shown_as("MODEL");
  flags.exclusive({"size", "from"});
  flags.count("layers", layers, "Transformer blocks").between(1, kMaxLayers);
  flags.count("heads", heads, "Attention heads; they must divide the width").between(1, kMaxWidth);
  flags.count("width", width, "Channels of the residual stream").between(1, kMaxWidth);
  for (const char* whole : {"size", "from"}) flags.overrides(whole, {"layers", "heads", "width"});
  flags.count("context", context, "Tokens in a row; with --from, at most the model's")
      .between(1, kMaxContext);
}

void StepSettings::declare(Flags& flags) {
  model.declare(flags);

  flags.section("Batch");
  flags.count("batch-tokens", batch_tokens, "Tokens in a whole step, a multiple of the context")
      .between(1, 1 << 28);
  flags.count("micro-batch", memory.micro_batch, "Rows at a time; by default, chosen to fit")
      .between(1, kMostMicroBatchTokens);
  flags.count("ranks", ranks, "Processes to start on this machine").between(1, 1 << 16);
  flags.count("lanes", lanes, "Parts of a step that are summed apart; by default, the ranks")
      .between(1, 1 << 16);
  flags.duration("collective-timeout", collective_timeout, "How long a rank waits for the others")
      .at_least(1);
  flags.count("seed", seed, "Decides the initial weights, the data order and all else that is random");

  flags.section("Update");
  flags.choice("optimizer", algorithm, {"adamw", "muon"},
               "The update rule; by default muon for a model that train picks, else adamw");
  flags.number("beta1", optimizer.beta1, "Decay of the gradient's running mean").between(0, 0.99999);
  flags.number("beta2", optimizer.beta2, "Decay of its running square").between(0, 0.99999);
  flags.number("muon-momentum", optimizer.muon_momentum, "Decay of Muon's momentum").between(0, 0.99999);
  flags.number("muon-scale", optimizer.muon_scale, "Root mean square of Muon's update, in units of the rate")
      .between(0, 100);
  flags.number("weight-decay", optimizer.weight_decay, "On matrices and embeddings only").at_least(0);
  flags.number("clip", optimizer.clip, "The limit on the gradient's global norm; 0 for none").at_least(0);
  flags.number("dropout", dropout, "On the embeddings and the residual branches").between(0, 0.9);
  flags.number("ema", average_decay, "Also validate and save a moving average of the weights; try 0.999")
      .between(0, 0.999999)
      .shown_as("DECAY");

  flags.section("Memory");
  flags.bytes("memory-budget", memory.budget, "The most memory to use; by default, what is available");
  flags.text("recompute", memory.recompute, "What to compute again; or by layer, as in full:4,none:8")
      .shown_as("auto|none|selective|full|sqrt");
  flags.count("head-rows", memory.head_rows, "Tokens whose logits exist at a time, a multiple of 256")
      .between(kHeadGranule, kMostMicroBatchTokens);
  flags.choice("optimizer-state", optimizer.state, {"fp32", "bf16"}, "The type of Adam's two moments");

  device.declare(flags);
}

void LengthSettings::declare(Flags& flags) {
  flags.section("Length");
  flags.count("steps", steps, "Updates to make").between(1, 1e9);
  flags.number("epochs", epochs, "Or passes over the data").between(1e-9, 1e9);
  flags.count("tokens", tokens, "Or tokens to train on").at_least(1);
  flags.exclusive({"steps", "epochs", "tokens"});
  flags.duration("time", seconds, "Pick the model and length, where not given, to take roughly this long")
      .between(1, 1e9);
  flags.count("stop-at", stop_at, "Save and exit at this step, with the schedule unchanged").shown_as("STEP");
}

void RateSettings::declare(Flags& flags) {
  flags.section("Learning rate");
  flags.number("lr", peak, "The peak rate; by default, suited to the width").at_least(0);
  flags.number("min-lr", floor, "The final rate; by default, a tenth of the peak").at_least(0);
  flags.count("warmup", warmup, "Steps of linear rise; by default, suited to the run and at most 715");
  flags.choice("schedule", schedule, {"cosine", "wsd", "linear", "constant"}, "How the rate falls");
  flags.count("decay-steps", decay_steps,
              "For wsd, the steps of the final fall; by default, a fifth of the run");
}

void WatchSettings::declare(Flags& flags) {
  flags.section("Watching");
  flags.count("log-every", log_every, "Print every Nth step; by default all, or on a terminal one every 3 s");
  flags.count("eval-every", eval_every, "Steps between validations, and one at the end; 0 for none");
  flags.count("eval-tokens", eval_tokens, "Validation tokens to score each time").at_least(1);
  flags.list("eval-task", eval_tasks, "Also run a task of `eval`; may be repeated")
      .shown_as("TASK[:VARIANT]=PATH");
  flags.count("eval-task-every", eval_task_every,
              "Steps between runs of those tasks (default: --eval-every)");
  flags.count("eval-task-limit", eval_task_limit, "Items, or tokens, to score of each task").at_least(1);
  flags.count("sample-every", sample_every, "Steps between samples, and some at the end; 0 for none");
  flags.text("sample-prompt", sample_prompt, "The text that samples continue");
  flags.count("sample-tokens", sample_tokens, "Tokens in a sample").between(1, 1e6);
  flags.count("samples", samples, "Samples each time").between(1, 1000);
}

void TrainSettings::declare(Flags& flags) {
  flags.section("Run");
  flags.text("data", data, "A folder that prepare made, or another tool's shards").shown_as("DATA");
  flags.text("out", out, "The folder for the run's settings, metrics and checkpoints").shown_as("RUN");
  flags.choice("shuffle", shuffle, {"full", "none"}, "A new order each epoch, or file order");
  length.declare(flags);
  rate.declare(flags);
  step.declare(flags);
  watch.declare(flags);
  saving.declare(flags);
  guards.declare(flags);
}

Schedule TrainSettings::schedule() const {
  return {.kind = rate.schedule,
          .peak = rate.peak.value(),
          .floor = rate.floor.value(),
          .warmup = rate.warmup.value(),
          .steps = length.steps.value(),
          .decay_steps = rate.decay_steps.value_or(0)};
}

WindowOptions TrainSettings::window_options() const {
  return {.context = step.model.context.value(),
          .seed = static_cast<uint64_t>(step.seed),
          .shuffle = shuffle == Shuffle::full};
}

}  // namespace gptsmith
