#include "run/stored_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/error.h"
#include "core/events.h"
#include "io/checksum.h"
#include "io/config_file.h"
#include "io/files.h"

namespace gptsmith {
namespace {

struct Value {
  Effect effect;
  std::string text;
};

// To give one of these its default is the same as to leave it out.
void forget_defaults(StepSettings& step) {
  const auto forget = [](auto& setting, auto usual) {
    if (setting == usual) setting.reset();
  };
  forget(step.model.head, ModelSettings::Head::tied);
  forget(step.update.sampled_softmax, 0);
  forget(step.update.embedding_update, EmbeddingUpdate::dense);
  forget(step.update.embedding_rate_scale, 1);
}

std::map<std::string, Value> mathematics_of(RunRequest settings) {
  forget_defaults(settings.step);
  SettingTable table;
  settings.declare(table);
  std::map<std::string, Value> values;
  for (const Setting& setting : table.all()) {
    if (setting.effect.value() <= Effect::mathematics)
      values[setting.name] = {*setting.effect, fmt::format("{}", fmt::join(setting.values(), ","))};
  }
  return values;
}

}  // namespace

std::string settings_text(RunRequest settings) {
  SettingTable table;
  settings.declare(table);
  return fmt::format("# A gptsmith run. Checksum of its mathematics: {}\n{}", mathematics_identity(settings),
                     config_text(table));
}

RunRequest read_settings(const Path& file) {
  RunRequest settings;
  SettingTable table;
  settings.declare(table);
  read_config_file(file, table);
  for (const char* name : {settings.mix.empty() ? "data" : "mix", "context", "batch-tokens", "steps", "lr",
                           "min-lr", "warmup"}) {
    if (!table.given(name)) {
      throw InputError("{} is not whole: it lacks {}", file.string(), name);
    }
  }
  return settings;
}

RunRequest settings_of_run(const Path& run, const Checkpoint* checkpoint) {
  try {
    return read_settings(run / kSettingsFile);
  } catch (const NewerFormatError&) {
    throw;
  } catch (const InputError& error) {
    if (checkpoint == nullptr) throw;
    if (is_file(run / kSettingsFile))
      warn("{}. Using {} instead", error.what(), checkpoint->settings_file().string());
    return read_settings(checkpoint->settings_file());
  }
}

bool was_edited(const Path& file, const RunRequest& settings) {
  return !is_file(file) || read_file(file).find(mathematics_identity(settings)) == std::string::npos;
}

RunRequest with_stored(RunRequest request, RunRequest stored) {
  const LengthSettings& length = request.length;
  if (length.seconds && length.seconds != stored.length.seconds && !length.steps && !length.epochs &&
      !length.tokens) {
    throw InputError(
        "[[time]] only sizes a new run. To change this one's {} steps, give [[steps=N]] "
        "[[allow-change=steps]]",
        stored.length.steps.value());
  }
  if (length.epochs || length.tokens) stored.length.steps.reset();
  if (request.data) stored.mix.clear();
  if (!request.mix.empty()) stored.data.reset();
  if (request.step.model.size) stored.step.model.from.reset();
  if (request.step.model.from) stored.step.model.size.reset();
  if (request.given.contains("schedule") && request.rate.schedule != Schedule::Kind::wsd)
    stored.rate.decay_steps.reset();
  request.step.memory.recompute_may_change = request.step.memory.recompute == "auto";

  SettingTable table;
  request.declare(table);
  SettingTable stored_table;
  stored.declare(stored_table);
  for (const Setting& setting : stored_table.all()) {
    const std::vector<std::string> values = setting.values();
    if (!values.empty() && !request.given.contains(setting.name))
      table.set(setting.name, values, Setting::Source::stored_run);
  }
  Precision& precision = request.step.device.precision;
  if (precision == Precision::automatic) precision = stored.step.device.precision;
  return request;
}

std::string SettingChange::describe() const {
  return fmt::format("{} was {} and is now {}", spell_setting(name), before.empty() ? "unset" : before,
                     after.empty() ? "unset" : after);
}

std::vector<SettingChange> changed_mathematics(const RunRequest& before, const RunRequest& after) {
  const std::map<std::string, Value> old_values = mathematics_of(before);
  std::vector<SettingChange> changes;
  for (const auto& [name, value] : mathematics_of(after)) {
    const std::string& old = old_values.at(name).text;
    if (old != value.text) changes.push_back({name, value.effect, old, value.text});
  }
  return changes;
}

std::string mathematics_identity(const RunRequest& settings) {
  std::map<std::string, Value> values = mathematics_of(settings);
  // Stored identities include it.
  if (settings.watch.eval_tokens)
    values["eval-tokens"] = {Effect::none, std::to_string(*settings.watch.eval_tokens)};
  Checksum checksum;
  for (const auto& [name, value] : values) {
    if (!value.text.empty()) checksum.add(fmt::format("{}={}\n", name, value.text));
  }
  return checksum.hex();
}

std::string order_identity(const RunRequest& settings, const std::string& data_identity) {
  return checksum_of(fmt::format("{} {} {} {} {}", data_identity, settings.step.seed,
                                 settings.shuffle == RunRequest::Shuffle::full,
                                 settings.step.model.context.value(), settings.step.batch_tokens.value()));
}

}  // namespace gptsmith
