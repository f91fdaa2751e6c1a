#include "run/run_plan.h"

#include <fmt/ranges.h>

#include "checkpoint/checkpoint.h"
#include "core/error.h"
#include "io/files.h"
#include "plan/planner.h"
#include "platform/machine.h"
#include "run/data_cursor.h"
#include "run/hooks.h"
#include "run/stored_settings.h"
#include "runtime/devices.h"

namespace gptsmith {
namespace {

constexpr int64_t kTaskAllowance = 8 * kMiB;  // What tasks may take of every process's overhead.

std::optional<Traits> usual_traits(DeviceSettings device, const MachineFacts& machine) {
  if (!machine.traits.host_memory) return std::nullopt;
  device.device = Device::cpu;
  device.threads = installed_processors();
  return device_traits(device);
}

Footprint side_work_of(const RunConfig& config, const Traits& traits, const Tokenizer* tokenizer) {
  Footprint side_work;
  for (const auto& hook : hooks_of(config, tokenizer)) side_work.include(hook->footprint(traits));
  return side_work;
}

// Each thread has scratch memory, so under a tight budget the micro-batch that fits, and with it the last
// bits, would depend on the threads. It is chosen for their usual number.
Fit fit_whatever_the_threads(const RunConfig& config, const MachineFacts& machine, const Footprint& side_work,
                             const Tokenizer* tokenizer) {
  MemoryEstimator estimator(machine.traits, config.step, machine.ranks, side_work);
  if (config.layout.micro_batch || !machine.usual_traits)
    return fit_in_budget(config.layout, estimator, machine.budget);
  MemoryEstimator usual(*machine.usual_traits, config.step, machine.ranks,
                        side_work_of(config, *machine.usual_traits, tokenizer));
  LayoutRequest request = config.layout;
  request.micro_batch = fit_in_budget(request, usual, machine.budget).plan.layout.micro_batch;
  if (Fit fit = fit_in_budget(request, estimator, machine.budget); fit.shortage.empty()) return fit;

  Fit fit = fit_in_budget(config.layout, estimator, machine.budget);
  if (fit.shortage.empty()) {
    warn(
        "{} threads leave no room for a micro-batch of {}, so it is {}, and the last bits will differ. Fewer "
        "[[threads]] keep them",
        machine.threads, *request.micro_batch, fit.plan.layout.micro_batch);
  }
  return fit;
}

// Eight bits change the mathematics, so they are only for a budget that the user has set and that nothing
// else meets.
void choose_base_weights(RunConfig& config, const MachineFacts& machine, const Footprint& side_work,
                         const Tokenizer* tokenizer, Fit& fit) {
  using enum LoraSettings::BaseWeights;
  StepSettings& settings = config.settled.step;
  settings.lora.base_weights = stored;
  if (fit.shortage.empty() || !machine.traits.host_memory || !suits_q8(config.step.model)) return;
  RunConfig narrow = config;
  narrow.step.frozen_type.is_q8 = true;
  Fit smaller = fit_whatever_the_threads(narrow, machine, side_work, tokenizer);
  if (!smaller.shortage.empty()) return;
  if (!settings.memory.budget) {
    fit.shortage += compose("\n  With [[base-weights=q8]] it fits, at a slightly different loss.");
    return;
  }
  warn(
      "to fit [[memory-budget]], the frozen base is held in 8 bits. That changes the loss slightly; "
      "[[base-weights=stored]] forbids it");
  settings.lora.base_weights = q8;
  config.step = narrow.step;
  fit = std::move(smaller);
}

// What the budget leaves beyond the leanest plan.
int64_t spare_bytes(const RunConfig& config, const MachineFacts& machine, const Tokenizer* tokenizer) {
  MemoryEstimator estimator(machine.traits, config.step, machine.ranks,
                            side_work_of(config, machine.traits, tokenizer));
  LayoutRequest request = config.layout;
  if (request.recompute_may_change) request.recompute.reset();
  return machine.budget.value().bytes - leanest_plan(estimator, request).needed_bytes();
}

}  // namespace

InputFacts input_facts(const Mixture* data, const std::optional<ModelFacts>& pretrained) {
  if (data == nullptr)
    return {.vocab = pretrained ? pretrained->config.vocab : default_size().vocab, .pretrained = pretrained};
  const auto& sources = data->sources();
  return {.vocab = data->leader().vocab_size(),
          .train_tokens = data->tokens(Split::train),
          .has_validation = std::ranges::any_of(
              sources, [](const auto& source) { return source.dataset.tokens(Split::val) > 1; }),
          .has_chat = data->leader().is_chat(),
          .is_all_chat =
              std::ranges::all_of(sources, [](const auto& source) { return source.dataset.is_chat(); }),
          .has_pairs = data->leader().has_pairs(),
          .pretrained = pretrained,
          .epoch_tokens = [data](int64_t context) {
            const bool has_pairs = data->leader().has_pairs();
            const int64_t window = context * (has_pairs ? 2 : 1);
            return MixedWindows(*data, {.context = window, .holds_pairs = has_pairs}).per_epoch() * window;
          }};
}

MachineFacts open_machine(Runtime& runtime, const StepSettings& settings) {
  runtime.open(settings.device, settings.collective_timeout);
  const Backend& backend = runtime.backend();
  Communicator& communicator = runtime.communicator();
  Budget budget = rank_budget(settings.memory, backend, runtime.ranks_on_host());
  budget.bytes = least_of(communicator, budget.bytes);
  MachineFacts machine{.traits = backend.traits(),
                       .precision = backend.describe().precision,
                       .ranks = communicator.ranks(),
                       .threads = static_cast<int>(least_of(communicator, runtime.threads())),
                       .budget = budget};
  machine.usual_traits = usual_traits(settings.device, machine);
  return machine;
}

MachineFacts imagine_machine(const StepSettings& settings) {
  MachineFacts machine{.ranks = static_cast<int>(settings.ranks.value_or(1))};
  DeviceSettings device = settings.device;
  device.threads = machine.threads = device.thread_count(machine.ranks);
  machine.traits = device_traits(device);
  machine.usual_traits = usual_traits(device, machine);
  if (machine.traits.host_memory) {
    machine.budget = {settings.memory.budget.value_or(available_memory()) / machine.ranks, machine.ranks};
  } else if (settings.memory.budget) {
    machine.budget = {*settings.memory.budget};
  }
  return machine;
}

RunPlan plan_run(RunConfig config, const MachineFacts& machine, const Tokenizer* tokenizer) {
  const Schedule& schedule = config.schedule;
  if (schedule.warmup >= schedule.steps)
    warn("the run's {} steps are all warm-up; [[warmup]] is {}", schedule.steps, schedule.warmup);
  const Footprint side_work = side_work_of(config, machine.traits, tokenizer);
  Fit fit = fit_whatever_the_threads(config, machine, side_work, tokenizer);
  if (config.step.model.lora && !config.settled.step.lora.base_weights)
    choose_base_weights(config, machine, side_work, tokenizer, fit);
  return {.config = std::move(config),
          .machine = machine,
          .side_work = side_work,
          .memory = std::move(fit.plan),
          .shortage = std::move(fit.shortage)};
}

RunPlan plan_run_with_tasks(RunConfig config, MachineFacts machine, TaskLoading loading,
                            Communicator& communicator) {
  if (config.watch.tasks.empty()) return plan_run(std::move(config), machine, loading.tokenizer);
  const bool is_in_budget = machine.traits.host_memory && machine.budget;
  if (loading.most_bytes == 0 && is_in_budget) {
    int64_t spare = spare_bytes(config, machine, loading.tokenizer);
    if (spare < 0) {
      RunPlan plan = plan_run(config, machine, loading.tokenizer);
      if (!plan.shortage.empty()) return plan;
      config = std::move(plan.config);  // Its base is now in 8 bits.
      spare = spare_bytes(config, machine, loading.tokenizer);
    }
    loading.most_bytes = spare + kTaskAllowance;
  } else if (loading.most_bytes == 0) {
    loading.most_bytes = available_memory() / 2;
  }
  std::vector<NamedTask> tasks = load_eval_tasks(config, loading, communicator);
  if (is_in_budget) {
    machine.traits.runtime_bytes += std::max<int64_t>(bytes_of(tasks) - kTaskAllowance, 0);
    if (machine.usual_traits) machine.usual_traits->runtime_bytes = machine.traits.runtime_bytes;
  }
  RunPlan plan = plan_run(std::move(config), machine, loading.tokenizer);
  plan.tasks = std::move(tasks);
  return plan;
}

void RunPlan::require_fit() const {
  if (!shortage.empty())
    throw InputError("{} gptsmith plan shows where memory goes.", shortage).about("memory-budget");
}

RunRequest RunPlan::stored_request() const {
  RunRequest request = config.settled;
  request.step.memory.micro_batch = memory.layout.micro_batch;
  request.step.memory.head_rows = memory.layout.head_rows;
  request.step.memory.recompute = policy_text(memory.layout.recompute);
  return request;
}

PlanReport RunPlan::report() const {
  MemoryEstimator estimator(machine.traits, config.step, machine.ranks, side_work);
  return report_on(memory, config.layout, estimator, machine.budget);
}

void warn_of_idle_settings(const RunRequest& request, const Environment& environment,
                           const RunConfig& config) {
  RunRequest settled = config.settled;
  SettingTable table;
  settled.declare(table);
  // These depend on more than the settled values.
  const GivenSettings& given = request.given;
  const auto gave = [&](std::initializer_list<const char*> names) {
    return std::ranges::any_of(names, [&](const char* name) { return given.contains(name); });
  };
  const bool has_data = environment.inputs.train_tokens.has_value();
  table.idle_if({"epochs", "time"}, [&] { return !has_data; }, "it needs [[data]]");
  table.idle_if(
      {"time"},
      [&] {
        return gave({"steps", "epochs", "tokens"}) && gave({"size", "from", "layers", "heads", "width"});
      },
      "the model and the length are both given");
  const bool knows_length = has_data || request.length.steps || request.length.tokens;
  for (const auto& [name, step] :
       {std::pair{"stop-at", request.length.stop_at.value_or(0)},
        {"save-every", config.saving.every},
        {"milestone-every", config.saving.log_milestones ? 0 : config.saving.milestone_every},
        {"replay-every", config.guards.replay_every}}) {
    const bool is_late = knows_length && step > config.schedule.steps;
    table.idle_if({name}, [is_late] { return is_late; }, "the run ends before that step");
  }
  table.idle_if(
      {"size"}, [&] { return given.contains("layers") && given.contains("width"); },
      "[[layers]] and [[width]] replace its shape");
  table.idle_if(
      {"eval-every", "eval-tokens"},
      [&] {
        return !environment.inputs.has_validation && config.watch.eval_every > 0 &&
               config.watch.tasks.empty();
      },
      "the data has no validation split");
  table.idle_if(
      {"forward-precision"}, [&] { return !environment.machine.traits.int8; }, "[[precision]] is not int8");
  table.idle_if(
      {"dpo-beta", "reference"}, [&] { return !config.step.dpo_beta; }, "the data holds no preferences");
  table.idle_if(
      {"base-weights"}, [&] { return config.step.model.lora && !environment.machine.traits.host_memory; },
      "on a GPU, [[precision]] decides their type");
  table.idle_if(
      {"sampled-softmax"},
      [&] { return settled.step.update.sampled_softmax > 0 && !config.step.update.sampled_softmax; },
      "the vocabulary is no larger than that");
  table.idle_if(
      {"embedding-lr-scale", "embedding-update"}, [&] { return config.step.model.is_frozen; },
      "[[lora]] freezes the embeddings");
  const UpdateSettings& update = config.step.update;
  table.idle_if(
      {"embedding-update"},
      [&] {
        return update.embedding_update == EmbeddingUpdate::lazy && config.step.model.has_tied_head &&
               !update.sampled_softmax;
      },
      "a tied head uses every row, unless there is a [[sampled-softmax]]");
  table.idle_if({"collective-timeout"}, [&] { return environment.machine.ranks == 1; }, "there is one rank");
  table.warn_of_idle(given);
}

Preview preview_run(RunRequest request, std::optional<int64_t> vocab) {
  if (request.out && is_file(Path(*request.out) / kSettingsFile)) {
    request = with_stored(request, read_settings(Path(*request.out) / kSettingsFile));
  } else if (request.out && request.sources().empty() && !request.step.model.names_a_shape()) {
    throw InputError("{} holds no run to plan. Name one that has begun, or a model", *request.out);
  } else {
    request.given.note_idle("out", "no run has begun there");
  }
  const MachineFacts machine = imagine_machine(request.step);
  const std::optional<std::string>& from = request.step.model.from;
  const auto pretrained = from ? std::optional(model_facts(*from)) : std::nullopt;
  const std::vector<DataSource> sources = request.sources();
  std::optional<Mixture> data;
  const auto missing = std::ranges::find_if_not(sources, is_data_folder, &DataSource::folder);
  if (missing != sources.end()) {
    request.given.note_idle(request.data ? "data" : "mix",
                            fmt::format("there is no data at {}, so the plan does without", missing->folder));
  } else if (!sources.empty()) {
    data.emplace(sources);
  }
  Environment environment{input_facts(data ? &*data : nullptr, pretrained), machine};
  if (request.objective.teacher) environment.inputs.teacher = model_facts(*request.objective.teacher);
  environment.inputs.vocab = vocab.value_or(environment.inputs.vocab);
  RunConfig config = resolve(request, environment);
  warn_of_idle_settings(request, environment, config);
  const auto forecasts = data && data->is_mixed()
                             ? forecast_sources(MixedWindows(*data, config.windows), config, {})
                             : std::vector<std::string>();
  // Tasks can be read only with the data's tokenizer.
  const Tokenizer* tokenizer = data ? data->leader().tokenizer().get() : nullptr;
  const TaskLoading loading{.tokenizer = tokenizer,
                            .most_bytes = available_memory() / 2,
                            .is_new_run = false,
                            .may_download = false};
  SingleProcess alone;
  return {.plan = tokenizer != nullptr && !config.watch.tasks.empty()
                      ? plan_run_with_tasks(config, machine, loading, alone)
                      : plan_run(config, machine),
          .knows_length = request.length.steps || request.length.tokens || data,
          .sources = forecasts};
}

void check_agreement(Runtime& runtime, const RunPlan& plan, const std::string& data_identity) {
  const DeviceDescription device = runtime.backend().describe();
  std::string lines =
      fmt::format("data {}\ndevice {}\nkernels {}\n", data_identity, device.device, device.kernels);
  RunRequest request = plan.stored_request();
  SettingTable table;
  request.declare(table);
  request.start.declare(table);
  for (const Setting& setting : table.all()) {
    if (!setting.is_per_rank)
      lines += fmt::format("{} {}\n", setting.spelling(), fmt::join(setting.values(), " "));
  }
  check_agreement(runtime.communicator(), lines);
}

}  // namespace gptsmith
