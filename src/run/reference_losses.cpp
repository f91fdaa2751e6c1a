#include "run/reference_losses.h"

#include <nlohmann/json.hpp>

#include "core/progress.h"
#include "core/units.h"
#include "eval/preferences.h"
#include "eval/scorer.h"
#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

constexpr const char* kReferenceFile = "reference.json";

// All that they depend on, but for last bits.
std::string subject_of(const RunSetup& setup) {
  const RunConfig& config = setup.plan.config;
  return fmt::format("data {}, context {}, model {}{}", setup.data.identity(), config.step.sequence_length(),
                     checksum_of(config.settled.objective.reference.value_or(config.from)),
                     config.step.frozen_type.is_q8 ? " in q8" : "");
}

std::string checksum_of_losses(const ReferenceLosses& losses) {
  Checksum checksum;
  for (const auto* split : {&losses.train, &losses.val})
    checksum.add(fmt::format("{}\n", fmt::join(*split, " ")));
  return checksum.hex();
}

std::optional<ReferenceLosses> read_losses(const Path& file, const std::string& subject) {
  if (!is_file(file)) return std::nullopt;
  try {
    const JsonValue json = JsonValue::read(file, {.bytes = kGiB, .values = 50 * kMiB});
    json.format_version(1);
    if (json["subject"].text() != subject) return std::nullopt;
    ReferenceLosses losses;
    for (const JsonValue& loss : json["train"].elements()) losses.train.push_back(loss.number());
    for (const JsonValue& loss : json["val"].elements()) losses.val.push_back(loss.number());
    if (json["xxh3"].text() == checksum_of_losses(losses)) return losses;
    throw InputError("{} is damaged", file.string());
  } catch (const NewerFormatError&) {
    throw;
  } catch (const InputError& error) {
    warn("{}. Computing it again", error.what());
    return std::nullopt;
  }
}

// Where the reference is the starting model, it is held just as the trainer will hold that, so that every
// reward starts at exactly 0.
std::unique_ptr<Weights> load_reference(const RunSetup& setup, const ModelFiles& files) {
  const StepConfig& step = setup.plan.config.step;
  const bool is_own_base = step.model.lora && !setup.plan.config.settled.objective.reference;
  const bool has_adapters = is_own_base && files.is_adapter();
  const ModelConfig config = has_adapters ? step.model : files.config().frozen();
  const FrozenType type = is_own_base ? step.frozen_type : FrozenType{files.dtype()};

  Backend& backend = setup.runtime.backend();
  RehearsalBackend rehearsal(backend.traits());
  if (const int64_t bytes = Weights(rehearsal, config, type).bytes();
      bytes > setup.plan.machine.budget.value().bytes)
    throw InputError("the reference model takes {}, which is more than [[memory-budget]] allows",
                     format_bytes(bytes));
  auto weights = std::make_unique<Weights>(backend, config, type);
  weights->fill_frozen(backend, (has_adapters ? files.base() : files).values());
  if (has_adapters) files.load(backend, *weights);
  return weights;
}

ReferenceLosses compute_losses(const RunSetup& setup, const Interrupts& interrupts) {
  const RunConfig& config = setup.plan.config;
  const ModelFiles files(config.settled.objective.reference.value_or(config.from));
  require_suitable_reference(files, config, setup.data.leader());
  const std::unique_ptr<Weights> weights = load_reference(setup, files);
  Backend& backend = setup.runtime.backend();
  const ScorerOptions options{.context = config.step.sequence_length(),
                              .batch_tokens = config.step.context,
                              .head_rows = setup.plan.memory.layout.head_rows};
  WorkingMemory memory(backend, footprint_of(backend.traits(), weights->config(), [&](const Model& model) {
                         Scorer(model, options).score_full_batch();
                       }));

  const auto losses_in = [&](Split split) {
    const auto pairs = std::make_shared<const Pairs>(setup.data.leader(), split, options.context);
    Communicator& communicator = setup.runtime.communicator();
    Progress progress(fmt::format("scoring the reference on {}", name_of(split)),
                      divide_up(pairs->size(), communicator.ranks()), Progress::Unit::items);
    const auto on_progress = [&](int64_t items) {
      if (interrupts.stop_reason() != 0) throw Error("the run was asked to stop before its first step");
      progress.advance(items);
    };
    return losses_of(Scorer(weights->model(backend, memory.arena()), options)
                         .score(PreferenceTask(pairs, pairs->size()), communicator, on_progress));
  };
  ReferenceLosses losses{losses_in(Split::train), losses_in(Split::val)};
  for (const auto* split : {&losses.train, &losses.val}) {
    if (!std::ranges::all_of(*split, [](double loss) { return std::isfinite(loss); }))
      throw InputError("{} gives losses that are not finite; check it with `gptsmith inspect`",
                       files.location().name());
  }
  return losses;
}

}  // namespace

ReferenceLosses reference_losses(RunSetup& setup, const Interrupts& interrupts) {
  if (!setup.plan.config.step.dpo_beta) return {};
  Communicator& communicator = setup.runtime.communicator();
  const Path file = setup.start.folder().path() / kReferenceFile;
  const std::string subject = subject_of(setup);
  const std::optional<ReferenceLosses> stored = read_losses(file, subject);
  if (least_of(communicator, stored ? 1 : 0) == 1) return stored.value();

  ReferenceLosses losses = compute_losses(setup, interrupts);
  if (communicator.rank() == 0) {
    write_file(file, json_text({{"version", 1},
                                {"subject", subject},
                                {"xxh3", checksum_of_losses(losses)},
                                {"train", losses.train},
                                {"val", losses.val}}));
  }
  return losses;
}

void require_suitable_reference(const ModelFiles& reference, const RunConfig& config, const Dataset& data) {
  const std::string& name = reference.location().name();
  const auto tokenizer = reference.tokenizer();
  if ((tokenizer && tokenizer->identity() != data.tokenizer_identity()) ||
      reference.config().vocab < data.vocab_size())
    throw InputError("the reference {} has another vocabulary than the data; they must share one", name);
  if (reference.config().context < config.step.sequence_length())
    throw InputError("the reference {0} reads only {1} tokens at once; add [[context={1}]]", name,
                     reference.config().context);
}

}  // namespace gptsmith
