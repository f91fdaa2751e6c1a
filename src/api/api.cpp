#include "api/engine.h"

// It must come second.
#include <gptsmith/gptsmith.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace gptsmith {
inline namespace v1 {
namespace {

class ListenerSink final : public EventSink {
 public:
  explicit ListenerSink(Listener listener) : listener_(std::move(listener)) {}

  void on_message(Severity severity, std::string_view text) override {
    const std::scoped_lock lock(mutex_);
    if (listener_) listener_({severity == Severity::warning, std::string(text)});
  }

 private:
  Listener listener_;
  std::mutex mutex_;
};

// Every call goes through this. The sink hears the work, and failures leave as the public errors.
template <typename Work>
auto heard_by(EventSink& sink, const Work& work) {
  const EventScope scope(sink);
  try {
    return work();
  } catch (const engine::InputError& error) {
    throw InputError(error.what(), error.setting());
  } catch (const engine::Error& error) {
    throw Error(error.what(), error.setting());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

void set_all(const Settings& settings, SettingTable& table) {
  std::map<std::string, std::vector<std::string>> values;
  for (const Setting& setting : settings.list()) values[setting.name].push_back(setting.value);
  const auto config = values.extract("config");
  for (const auto& [name, list] : values) table.set(name, list, engine::Setting::Source::caller);
  if (config && config.mapped().size() > 1) throw engine::InputError("[[config]] takes one file");
  if (config) read_config_file(find_config(config.mapped().front()), table);
  table.check_required();
}

RunRequest request_of(const Settings& settings) {
  RunRequest request;
  SettingTable table;
  request.declare(table);
  request.start.declare(table);
  set_all(settings, table);
  request.given = table.given();
  if (request.step.ranks > 1)
    throw engine::InputError("[[ranks]] needs the program, which can start processes");
  return request;
}

// A run with all that it refers to.
struct LiveRun {
  LiveRun(const RunRequest& request, std::vector<std::string> command)
      : setup(request, runtime), run(setup, {observer, interrupts, std::move(command)}) {}

  Runtime runtime;
  RunObserver observer;
  Interrupts interrupts;
  RunSetup setup;
  engine::Run run;
};

}  // namespace

PreparedData prepare(const std::vector<std::filesystem::path>& inputs, const Settings& settings,
                     Listener listener) {
  ListenerSink sink(std::move(listener));
  return heard_by(sink, [&] {
    PrepareSettings request;
    SettingTable table;
    request.declare(table);
    Settings all = settings;
    for (const std::filesystem::path& input : inputs) all.add({"INPUT", input});
    set_all(all, table);
    request.given = table.given();
    const Manifest manifest = engine::prepare(request).manifest;
    return PreparedData{manifest.documents, manifest.tokens(Split::train), manifest.tokens(Split::val),
                        manifest.vocab_size};
  });
}

struct Run::State {
  explicit State(Listener listener) : sink(std::move(listener)) {}

  ListenerSink sink;
  std::unique_ptr<LiveRun> live;  // Null once the run has finished or failed.
  std::optional<RunResult> result;
};

Run::Run(const Settings& settings, Listener listener) : state_(std::make_unique<State>(std::move(listener))) {
  std::vector<std::string> command = {"train"};
  for (const Setting& setting : settings.list()) command.push_back(setting.name + '=' + setting.value);
  state_->live =
      heard_by(state_->sink, [&] { return std::make_unique<LiveRun>(request_of(settings), command); });
}

Run::Run(Run&& other) noexcept = default;

Run& Run::operator=(Run&& other) noexcept {
  Run(std::move(other)).state_.swap(state_);  // The temporary finishes the run that this one was.
  return *this;
}

Run::~Run() {
  try {
    if (state_ && state_->live) finish();
  } catch (const std::exception& error) {
    state_->sink.on_message(Severity::warning, error.what());
  }
}

std::optional<Step> Run::step() {
  return heard_by(state_->sink, [&]() -> std::optional<Step> {
    // A step that fails may be half done, so the run is kept only if this one returns.
    std::unique_ptr<LiveRun> live = std::move(state_->live);
    const std::optional<StepReport> report = live ? live->run.step() : std::nullopt;
    state_->live = std::move(live);
    if (!report) return std::nullopt;
    return Step{report->step, report->stats.loss, report->rate, report->stats.norm};
  });
}

RunResult Run::finish() {
  return heard_by(state_->sink, [&] {
    if (const std::unique_ptr<LiveRun> live = std::move(state_->live)) {
      const RunOutcome outcome = live->run.finish();
      state_->result = {outcome.step, outcome.val_loss, outcome.checkpoint};
    }
    if (!state_->result)
      throw engine::Error("the run has failed. [[resume]] goes on from its last checkpoint");
    return *state_->result;
  });
}

struct Model::State {
  explicit State(Listener listener) : sink(std::move(listener)) {}

  ListenerSink sink;
  std::unique_ptr<LoadedModel> loaded;
};

Model::Model(const std::string& name, const Settings& settings, Listener listener)
    : state_(std::make_unique<State>(std::move(listener))) {
  state_->loaded = heard_by(state_->sink, [&] {
    DeviceSettings device;
    WeightType type = WeightType::automatic;
    SettingTable table;
    declare_decoding(table, device, type);
    set_all(settings, table);
    table.warn_of_idle(table.given());
    return LoadedModel::open(name, device, type);
  });
}

Model::Model(Model&& other) noexcept = default;
Model& Model::operator=(Model&& other) noexcept = default;
Model::~Model() = default;

std::string Model::generate(const std::string& prompt, const Settings& settings) {
  return heard_by(state_->sink, [&] {
    GenerationSettings generation;
    SettingTable table;
    generation.declare(table);
    set_all(settings, table);
    table.warn_of_idle(table.given());
    return state_->loaded->generate(prompt, generation.request()).samples.front().text;
  });
}

}  // namespace v1
}  // namespace gptsmith
