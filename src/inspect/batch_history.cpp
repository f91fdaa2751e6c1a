#include "inspect/batch_history.h"

#include <algorithm>

#include "checkpoint/run_folder.h"
#include "core/error.h"
#include "data/windows.h"
#include "hub/model_location.h"
#include "io/files.h"
#include "run/stored_settings.h"

namespace gptsmith {
namespace {

struct Recollection {
  RunRequest settings;
  RunState state;
};

// The newest checkpoint whose order of the data covers the query.
Recollection recollect(const BatchQuery& query) {
  std::vector<Path> folders;
  constexpr size_t kMostHeld = 16;
  const std::vector<HeldCheckpoint> held = hold_checkpoints(query.folder, kMostHeld);
  std::ranges::transform(held, std::back_inserter(folders), &HeldCheckpoint::folder);
  std::optional<ModelLocation> alone;
  if (is_checkpoint_folder(query.folder)) folders = {alone.emplace(query.folder.string()).name()};
  if (folders.empty()) {
    if (!holds_run(query.folder))
      throw InputError("{} is not a run or a checkpoint, so it has no batches", query.folder.string());
    const RunRequest settings = read_settings(query.folder / kSettingsFile);
    return {settings,
            {.data = {.order = {.windows = settings.step.batch_tokens.value() /
                                           settings.window_options().context}}}};
  }
  for (auto folder = folders.rbegin(); folder != folders.rend(); ++folder) {
    const Checkpoint checkpoint(*folder);
    const RunState& state = checkpoint.state();
    if (query.step ? *query.step <= state.data.order.first_step : query.batch < state.data.order.first_batch)
      continue;
    const bool has_passed = query.step ? *query.step <= state.step : query.batch < state.data.batch;
    if (has_passed || folder == folders.rbegin()) return {read_settings(checkpoint.settings_file()), state};
    break;
  }
  throw InputError(
      "the run's data or batch has been changed since then, and no checkpoint from that time is left");
}

}  // namespace

RecalledBatch recall_batch(const BatchQuery& query) {
  const auto [settings, state] = recollect(query);
  if (query.step > settings.length.steps) {
    throw InputError("[[step]] is {}, but the run has {} steps", *query.step, *settings.length.steps);
  }
  const RunRequest moved{.data = query.data, .mix = query.mix};
  const std::vector<DataSource> sources = (moved.sources().empty() ? settings : moved).sources();
  const std::string setting = spell_setting(settings.data ? "data" : "mix");
  for (const DataSource& source : sources) {
    if (!is_folder(source.folder))
      throw InputError("the run's data is not at {}. Say with {} where it is", source.folder, setting);
  }
  const Mixture data(sources);
  if (!state.data.identity.empty() && data.identity() != state.data.identity) {
    throw InputError("{} is not the data that the run was trained on. Say with {} where that is",
                     data.describe(), setting);
  }
  const Dataset& dataset = data.leader();

  RecalledBatch recalled{
      .batch = query.step ? batch_of_step(state.guards, *query.step) : query.batch.value(),
      .tokenizer = dataset.tokenizer() ? dataset.tokenizer() : load_tokenizer(dataset.tokenizer_identity())};
  recalled.is_forecast = query.step > state.step;
  const WindowOptions options = settings.window_options();
  const MixedWindows windows(data, options);
  std::vector<int32_t> positions(options.context);
  for (int64_t index = 0; index < state.data.order.windows; ++index) {
    RecalledBatch::Window& window =
        recalled.windows.emplace_back(RecalledBatch::Window{positions, positions});
    const size_t source =
        windows.read(state.data.order.window_of(recalled.batch) + index, state.data.order.source_starts,
                     {window.tokens, window.targets, positions});
    if (data.is_mixed()) window.source = data.sources()[source].name;
  }
  return recalled;
}

}  // namespace gptsmith
