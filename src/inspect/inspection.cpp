#include "inspect/inspection.h"

#include <algorithm>

#include "checkpoint/run_folder.h"
#include "checkpoint/run_log.h"
#include "core/units.h"
#include "data/dataset.h"
#include "formats/experts_config.h"
#include "formats/model_files.h"
#include "io/files.h"
#include "run/stored_settings.h"

namespace gptsmith {
namespace {

constexpr size_t kMostHeld = 128;  // Each takes a descriptor. Older ones are milestones, which stay anyway.

// The message of the failure, if `check` fails.
template <typename Check>
std::optional<std::string> fault_of(const Check& check) {
  try {
    check();
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

void add_model(Inspection& inspection, const ModelFiles& files) {
  const ModelConfig& config = files.config();
  const auto tokenizer = files.tokenizer();
  inspection.say("model", describe_model(files.facts().config));
  if (files.is_adapter()) inspection.say("base", files.base().location().name());
  inspection.say("weights", name_of(files.dtype()));
  inspection.say("tokenizer", tokenizer ? tokenizer->identity() : "none");
  inspection.json["model"] = {{"parameters", parameter_count(config)},
                              {"architecture", model_type_of(config)},
                              {"layers", config.layers},
                              {"heads", config.heads},
                              {"kv_heads", config.kv_heads},
                              {"width", config.width},
                              {"mlp_width", config.mlp_width},
                              {"context", config.context},
                              {"vocab_size", config.vocab},
                              {"dtype", name_of(files.dtype())},
                              {"tokenizer", tokenizer ? Json(tokenizer->identity()) : Json()}};
  if (config.experts) {
    inspection.json["model"].update({{"experts", config.experts->count},
                                     {"active_experts", config.experts->active},
                                     {"active_parameters", active_parameter_count(config)}});
  }
  if (files.is_adapter()) {
    inspection.json["model"]["base"] = files.base().location().name();
    if (const auto fault = fault_of([&] { files.checked_base(); })) inspection.faults.push_back(*fault);
  }
  if (const auto fault = fault_of([&] { files.require_finite(); })) inspection.faults.push_back(*fault);
}

void say_resumable(Inspection& inspection, bool is_resumable, std::string_view how) {
  inspection.say("resumable", fmt::format("{}: {}", is_resumable ? "yes" : "no", how));
  inspection.json["resumable"] = is_resumable;
}

Json checkpoint_json(const Checkpoint& checkpoint) {
  const RunState& state = checkpoint.state();
  return {{"step", state.step},
          {"loss", state.loss ? Json(*state.loss) : Json()},
          {"val_loss", state.validation.loss ? Json(*state.validation.loss) : Json()},
          {"health", name_of(state.saving.assessment.health)},
          {"excess_loss", state.saving.assessment.excess_loss},
          {"bytes", checkpoint.bytes()},
          {"weights_only", !checkpoint.has_optimizer()},
          {"milestone", state.saving.is_milestone},
          {"ema", checkpoint.has_average()}};
}

std::string checkpoint_line(const Checkpoint& checkpoint) {
  const RunState& state = checkpoint.state();
  std::string line = fmt::format("step {}, {}", state.step, format_bytes(checkpoint.bytes()));
  if (state.loss) line += fmt::format(", loss {:.4f}", *state.loss);
  if (state.validation.loss) line += fmt::format(", validation loss {:.4f}", *state.validation.loss);
  if (const Assessment& found = state.saving.assessment; is_bad(found.health)) {
    line += fmt::format(", {} ({:.3g} above the best loss)", name_of(found.health), found.excess_loss);
  } else {
    line += found.health == Health::healthy ? ", healthy" : ", health unknown";
  }
  if (state.saving.is_milestone) line += ", milestone";
  if (checkpoint.has_average()) line += ", with a moving average";
  return checkpoint.has_optimizer() ? line : line + ", weights only";
}

// Returns those that are sound, oldest first.
std::vector<Checkpoint> add_checkpoints(Inspection& inspection, std::span<const HeldCheckpoint> held) {
  std::vector<Checkpoint> sound;
  Json& list = inspection.json["checkpoints"] = Json::array();
  for (const HeldCheckpoint& one : held) {
    const int64_t step = one.step;
    const Path& folder = one.folder;
    const auto fault = fault_of([&] {
      Checkpoint checkpoint(folder);
      checkpoint.verify();
      sound.push_back(std::move(checkpoint));
    });
    if (fault && !is_folder(folder)) continue;  // A live run has just rewound past it.
    if (fault) inspection.faults.push_back(*fault);
    inspection.say(list.empty() ? "checkpoints" : "",
                   fault ? fmt::format("step {}, DAMAGED", step) : checkpoint_line(sound.back()));
    list.push_back(fault ? Json{{"step", step}} : checkpoint_json(sound.back()));
    list.back()["sound"] = !fault;
  }
  return sound;
}

void add_log(Inspection& inspection, const Path& run, int64_t steps) {
  const LogSummary log = summarize_log(run / kMetricsFile);
  inspection.say("progress", fmt::format("step {} of {}", log.last_step, steps));
  inspection.say("goodput",
                 fmt::format("{:.0f}% of {}", 100 * log.goodput(), format_seconds(log.run_seconds)));
  inspection.say("events", log.events.empty() ? "none" : log.describe_events());
  inspection.json.update(
      {{"step", log.last_step}, {"steps", steps}, {"goodput", log.goodput()}, {"events", log.events}});
}

void add_health(Inspection& inspection, const Path& run, const std::vector<Checkpoint>& sound) {
  if (sound.empty()) return;
  std::vector<Saved> saved;
  for (const Checkpoint& one : sound)
    saved.push_back(Saved::of(one.state(), one.has_optimizer(), one.has_average()));
  const std::optional<size_t> healthy = last_healthy_of(saved);
  const Health health = saved.back().health;
  const std::string way_back =
      healthy ? compose("the last healthy checkpoint is {}, and [[resume]] [[back-to={}]] goes back to it",
                        checkpoint_folder(run, saved[*healthy].step).string(), saved[*healthy].step)
              : "no checkpoint is healthy";
  inspection.say("health", is_bad(health) ? fmt::format("{}: {}", name_of(health), way_back)
                                          : std::string(name_of(health)));
  inspection.json.update(
      {{"health", name_of(health)}, {"healthy_step", healthy ? Json(saved[*healthy].step) : Json()}});
}

void add_prospects(Inspection& inspection, const std::vector<Checkpoint>& sound,
                   std::span<const DataSource> data) {
  const auto newest = std::find_if(sound.rbegin(), sound.rend(), std::mem_fn(&Checkpoint::has_optimizer));
  if (newest == sound.rend()) {
    const bool has_none = inspection.json["checkpoints"].empty() && inspection.faults.empty();
    say_resumable(inspection, has_none,
                  has_none ? "from the start" : "no sound checkpoint has optimizer state");
    return;
  }
  const RunState& state = newest->state();
  std::string identity;
  const bool has_data =
      !fault_of([&] { identity = Mixture(data).identity(); }) && identity == state.data.identity;
  say_resumable(
      inspection, true,
      fmt::format(
          "from step {}{}", state.step,
          has_data
              ? ""
              : compose(", with [[data]] or [[mix]]: the data is missing from its place, or has changed")));
  inspection.json.update({{"resume_step", state.step}, {"data_matches", has_data}});
}

Inspection inspect_model(const std::string& model) {
  Inspection inspection{.json = {{"kind", "model"}}};
  add_model(inspection, ModelFiles(model));
  say_resumable(inspection, false, compose("it is weights only; [[from]] trains on from them"));
  return inspection;
}

Inspection inspect_checkpoint(const Path& folder) {
  Inspection inspection{.json = {{"kind", "checkpoint"}}};
  const auto fault = fault_of([&] {
    const ModelLocation held(folder.string());
    const Checkpoint checkpoint(held.name());
    inspection.say("checkpoint", checkpoint_line(checkpoint));
    inspection.json.update(checkpoint_json(checkpoint));
    checkpoint.verify();
    add_model(inspection, checkpoint.model());
    say_resumable(inspection, checkpoint.has_optimizer(),
                  checkpoint.has_optimizer()
                      ? "it has the optimizer state"
                      : compose("the optimizer state is missing; [[from]] trains on from its weights"));
  });
  if (fault) {
    inspection.faults.push_back(*fault);
    say_resumable(inspection, false, "it does not verify");
  }
  return inspection;
}

Inspection inspect_run(const Path& folder) {
  Inspection inspection{.json = {{"kind", "run"}}};
  const std::vector<HeldCheckpoint> held = hold_checkpoints(folder, kMostHeld);
  const std::vector<Checkpoint> sound = add_checkpoints(inspection, held);
  if (!sound.empty()) add_model(inspection, sound.back().model());
  if (const auto loss = lost_checkpoints(folder)) inspection.faults.push_back(*loss);
  const RunRequest settings = settings_of_run(folder, sound.empty() ? nullptr : &sound.back());
  for (const std::string& source : settings.data ? std::vector{*settings.data} : settings.mix)
    inspection.say("data", source);
  inspection.json["data"] = settings.data ? Json(*settings.data) : Json();
  if (!settings.data) inspection.json["mix"] = settings.mix;
  add_log(inspection, folder, settings.length.steps.value());
  add_health(inspection, folder, sound);
  add_prospects(inspection, sound, settings.sources());
  return inspection;
}

Inspection inspect_data(const Path& folder) {
  const Dataset dataset(folder);
  const Manifest& manifest = dataset.manifest();
  Inspection inspection{.json = {{"kind", "data"},
                                 {"identity", dataset.identity()},
                                 {"tokenizer", dataset.tokenizer_identity()},
                                 {"vocab_size", dataset.vocab_size()},
                                 {"train_tokens", dataset.tokens(Split::train)},
                                 {"val_tokens", dataset.tokens(Split::val)},
                                 {"documents", manifest.documents > 0 ? Json(manifest.documents) : Json()},
                                 {"shards", manifest.shards.size()},
                                 {"chat", dataset.is_chat()},
                                 {"preferences", dataset.has_pairs()}}};
  inspection.say(
      "data", fmt::format("{} training and {} validation tokens", format_count(dataset.tokens(Split::train)),
                          format_count(dataset.tokens(Split::val))));
  if (manifest.documents > 0)
    inspection.say(dataset.has_pairs() ? "pairs"
                   : dataset.is_chat() ? "chats"
                                       : "documents",
                   format_count(manifest.documents));
  inspection.say("shards", std::to_string(manifest.shards.size()));
  inspection.say("tokenizer", fmt::format("{}, vocabulary {}", dataset.tokenizer_identity(),
                                          format_count(dataset.vocab_size())));
  inspection.say("identity", dataset.identity());
  if (const auto fault = fault_of([&] { dataset.verify(); })) inspection.faults.push_back(*fault);
  return inspection;
}

Inspection inspect_any(const std::string& path) {
  if (holds_run(path)) return inspect_run(path);
  if (is_checkpoint_folder(path)) return inspect_checkpoint(path);
  if (!is_folder(path) || is_model_folder(path)) return inspect_model(path);
  if (is_data_folder(path)) return inspect_data(path);
  throw InputError("{} is not a model, a checkpoint, a run or a data folder", path);
}

}  // namespace

void Inspection::say(std::string_view label, std::string_view line) {
  text += fmt::format("{:<13}{}\n", label, line);
}

Inspection inspect(const std::string& path) {
  Inspection inspection = inspect_any(path);
  const bool has_diverged = inspection.json.value("health", "") == name_of(Health::diverged);
  inspection.say("verified", !inspection.faults.empty() ? "FAILED"
                             : has_diverged             ? "the files are whole, but the model has DIVERGED"
                                                        : "no fault found");
  inspection.json.update({{"sound", inspection.faults.empty()}, {"faults", inspection.faults}});
  return inspection;
}

}  // namespace gptsmith
