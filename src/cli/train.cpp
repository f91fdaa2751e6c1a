#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/devices.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "core/console.h"
#include "core/error.h"
#include "core/units.h"
#include "io/config_file.h"
#include "io/files.h"
#include "model/model_files.h"
#include "train/budget.h"
#include "train/defaults.h"
#include "train/run.h"

namespace gptsmith {
namespace {

// The data's tokenizer, which carries any chat template, or else that of the model to start from.
std::shared_ptr<const Tokenizer> run_tokenizer(const TrainSettings& settings, const Dataset& dataset,
                                               const std::optional<ModelFiles>& from) {
  const auto models = from ? from->tokenizer() : nullptr;
  if (models && models->identity() != dataset.tokenizer_identity()) {
    throw InputError("{0} was made with the tokenizer {1}, but {2} has {3}; prepare it with --tokenizer {2}",
                     settings.data.value(), dataset.tokenizer_identity(), settings.step.model.from.value(),
                     models->identity());
  }
  return dataset.tokenizer() ? dataset.tokenizer() : models;
}

void announce(const RunPlan& plan, const Backend& backend, int ranks, int64_t budget) {
  const Schedule schedule = plan.settings.schedule();
  const int64_t rows = schedule.steps * plan.shape.rows;
  notice("model   {}", describe_model(plan.shape.model));
  notice("data    {} training and {} validation tokens", format_count(plan.dataset.tokens(Split::train)),
         format_count(plan.dataset.tokens(Split::val)));
  if (const std::string packing = plan.windows.packing_report(); !packing.empty())
    notice("        {}", packing);
  notice("batch   {}", describe_batch(plan.shape, ranks));
  notice("length  {} steps, {:.3g} epochs; rate {} after {} steps of warm-up", format_count(schedule.steps),
         static_cast<double>(rows) / static_cast<double>(plan.windows.per_epoch()), schedule.peak,
         schedule.warmup);
  notice("device  {}", describe_device(backend, plan.settings.step.device));
  notice("memory  {}", describe_memory(plan.memory, budget));
}

void print_outcome(const Call& call, const RunOutcome& outcome) {
  if (!call.wants_json()) {
    const std::string loss =
        outcome.val_loss ? fmt::format(", validation loss {:.4f}", *outcome.val_loss) : "";
    print_result(fmt::format("step {}{}, saved as {}\n", outcome.step, loss, outcome.checkpoint.string()));
    return;
  }
  print_json({{"step", outcome.step},
              {"loss", outcome.loss ? Json(*outcome.loss) : Json()},
              {"val_loss", outcome.val_loss ? Json(*outcome.val_loss) : Json()},
              {"tokens_per_s", outcome.tokens_per_s},
              {"checkpoint", outcome.checkpoint.string()}});
}

int run_train(Call& call) {
  TrainSettings settings;
  Flags flags;
  settings.declare(flags);
  call.parse(flags);
  if (!settings.data) throw InputError("--data is required: {}", flags.at("data").help);
  if (!settings.out) throw InputError("--out is required: {}", flags.at("out").help);
  const Path folder = *settings.out;
  require_vacant(folder);

  Solo solo;
  const Cluster cluster{solo, solo};
  StepSettings& step = settings.step;
  const Dataset dataset(*settings.data);
  const auto from = step.model.from ? std::optional(ModelFiles(*step.model.from)) : std::nullopt;
  const auto tokenizer = run_tokenizer(settings, dataset, from);
  const std::unique_ptr<Backend> backend = open_device(step.device);
  step.device.precision = backend->describe().precision;

  const auto from_config = from ? std::optional(from->config()) : std::nullopt;
  const StepShape shape = resolve_run(settings, {.data = facts_of(dataset, step.model, from_config),
                                                 .from = from_config,
                                                 .traits = backend->traits(),
                                                 .ranks = cluster.ranks(),
                                                 .threads = step.device.thread_count()});
  const Windows windows(dataset, Split::train,
                        {.context = shape.window,
                         .seed = shape.seed,
                         .shuffle = settings.shuffle == TrainSettings::Shuffle::full});
  const Previews previews(tokenizer, settings.watch, shape.model.context, shape.seed);
  Footprint side_work = previews.footprint(backend->traits(), shape.model);
  side_work.include(least_scoring_footprint(backend->traits(), shape));
  MemoryGauge gauge(backend->traits(), shape, cluster.ranks(), side_work);
  const Budget budget = rank_budget(step.memory, *backend, 1);
  const MemoryPlan memory = fit_in_budget(step.memory, gauge, budget);
  const Validation validation(dataset, settings.watch, shape.window,
                              scoring_within(backend->traits(), shape, memory));
  const RunPlan plan{settings, dataset, windows, tokenizer, validation, previews, shape, memory};
  announce(plan, *backend, cluster.ranks(), budget.bytes);

  make_folder(folder);
  write_file(folder / "config.toml", config_text(flags));
  Run run(*backend, cluster, plan);
  if (from) {
    from->load(*backend, run.weights());
  } else {
    run.weights().initialize(*backend, shape.seed, step.device.thread_count());
  }
  print_outcome(call, run.train());
  return 0;
}

}  // namespace

Command train_command() {
  return {.name = "train",
          .summary = "Train a model, from scratch or from given weights",
          .example = "gptsmith train --data data/novels --out runs/novels --time 10m",
          .run = run_train};
}

}  // namespace gptsmith
