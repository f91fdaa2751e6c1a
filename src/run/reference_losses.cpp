#include "run/reference_losses.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/progress.h"
#include "core/stopwatch.h"
#include "core/units.h"
#include "eval/preferences.h"
#include "eval/scorer.h"
#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

constexpr double kReferenceSaveSeconds = 60;

// The contents of the file. The losses may be those of the first pairs only.
struct ReferenceRecord {
  std::string model;     // A checksum of its name, which need not be UTF-8.
  std::string identity;  // Of its weights.
  std::string subject;   // All else that the losses depend on, but for last bits.
  ReferenceLosses losses;

  std::string checksum() const {
    return checksum_of(fmt::format("{} {} {}\n{}\n{}", model, identity, subject, fmt::join(losses.train, " "),
                                   fmt::join(losses.val, " ")));
  }

  void write(const Path& file) const {
    write_file(file, json_text({{"version", 1},
                                {"model", model},
                                {"identity", identity},
                                {"subject", subject},
                                {"xxh3", checksum()},
                                {"train", losses.train},
                                {"val", losses.val}}));
  }
};

ReferenceRecord read_reference_record(const Path& file) {
  if (!is_file(file)) return {};
  try {
    const JsonValue json = JsonValue::read(file, {.bytes = kGiB, .values = 50 * kMiB});
    json.format_version(1);
    ReferenceRecord record{.model = json["model"].text(),
                           .identity = json["identity"].text(),
                           .subject = json["subject"].text()};
    for (const JsonValue& loss : json["train"].elements()) record.losses.train.push_back(loss.number());
    for (const JsonValue& loss : json["val"].elements()) record.losses.val.push_back(loss.number());
    if (json["xxh3"].text() == record.checksum()) return record;
    throw InputError("{} is damaged", file.string());
  } catch (const NewerFormatError&) {
    throw;
  } catch (const InputError& error) {
    warn("{}. Computing it again", error.what());
    return {};
  }
}

std::string reference_name(const RunConfig& config) {
  return config.settled.objective.reference.value_or(config.from);
}

// Where the reference is the starting model, it is held just as the trainer will hold that, so that every
// reward starts at exactly 0.
struct ReferenceModel {
  explicit ReferenceModel(const RunSetup& setup) : files(reference_name(setup.plan.config)) {
    const StepConfig& step = setup.plan.config.step;
    const bool is_own_base = step.model.lora && !setup.plan.config.settled.objective.reference;
    config = is_own_base && files.is_adapter() ? step.model : files.config().frozen();
    type = is_own_base ? step.frozen_type : FrozenType{files.dtype()};
    options = {.context = step.sequence_length(),
               .batch_tokens = step.context,
               .head_rows = setup.plan.memory.layout.head_rows};
    require_compatible(setup.data.leader());

    const Traits& traits = setup.plan.machine.traits;
    footprint =
        footprint_of(traits, config, [&](const Model& model) { Scorer(model, options).score_full_batch(); });
    RehearsalBackend rehearsal(traits);
    const int64_t bytes =
        Weights(rehearsal, config, type).bytes() + footprint.total_bytes() + setup.plan.memory.overhead_bytes;
    if (bytes > setup.plan.machine.budget.value().bytes)
      throw InputError("the reference {} takes {}, which is more than [[memory-budget]] allows",
                       files.location().name(), format_bytes(bytes));
  }

  void require_compatible(const Dataset& data) const {
    const std::string& name = files.location().name();
    const auto tokenizer = files.tokenizer();
    if ((tokenizer && tokenizer->identity() != data.tokenizer_identity()) || config.vocab < data.vocab_size())
      throw InputError("the reference {} has another vocabulary than the data; they must share one", name);
    if (config.context < options.context)
      throw InputError("the reference {0} reads only {1} tokens at once; add [[context={1}]]", name,
                       config.context);
  }

  ModelFiles files;
  ModelConfig config;
  FrozenType type;
  ScorerOptions options;
  Footprint footprint;
};

// A split's pairs, and the losses that are known of them.
struct PairsToScore {
  std::shared_ptr<const Pairs> pairs;
  std::vector<double>& losses;

  int64_t left() const { return pairs->size() - std::ssize(losses) / 2; }
};

// The pairs go in fixed groups, so that no bit depends on where the work was interrupted. Returns the reason
// for that, or 0.
int score_pairs(const RunSetup& setup, const ReferenceModel& reference, std::span<const PairsToScore> splits,
                const Interrupts& interrupts, const std::function<void()>& save) {
  Backend& backend = setup.runtime.backend();
  Communicator& communicator = setup.runtime.communicator();
  const Weights weights(backend, reference.config, reference.type);
  weights.fill_frozen(backend, (reference.config.lora ? reference.files.base() : reference.files).values());
  if (reference.config.lora) reference.files.load(backend, weights);
  WorkingMemory memory(backend, reference.footprint);
  Scorer scorer(weights.model(backend, memory.arena()), reference.options);

  const int64_t group = backend.traits().host_memory ? 16 * communicator.ranks() : 1024;
  Progress progress("scoring the reference", splits[0].left() + splits[1].left(), Progress::Unit::items);
  Stopwatch since_save;
  for (const PairsToScore& split : splits) {
    while (split.left() > 0) {
      if (const int64_t reason = -least_of(communicator, -interrupts.stop_reason()); reason != 0) {
        save();
        return static_cast<int>(reason);
      }
      const PreferenceTask task(split.pairs, std::min(group, split.left()), std::ssize(split.losses) / 2);
      for (const Outcome& outcome : scorer.score(task, communicator, [](int64_t /*items*/) {})) {
        if (!std::isfinite(outcome.loss))
          throw InputError("{} gives losses that are not finite; check it with `gptsmith inspect`",
                           reference.files.location().name());
        split.losses.push_back(outcome.loss);
      }
      progress.advance(task.items());
      if (since_save.seconds() < kReferenceSaveSeconds) continue;
      save();
      since_save = {};
    }
  }
  save();
  return 0;
}

}  // namespace

ReferenceLosses reference_losses(RunSetup& setup, const Interrupts& interrupts) {
  const RunConfig& config = setup.plan.config;
  if (!config.step.dpo_beta) return {};
  Communicator& communicator = setup.runtime.communicator();
  const Path file = setup.start.folder().path() / kReferenceFile;
  ReferenceRecord record = read_reference_record(file);
  const std::string model = checksum_of(reference_name(config));
  const std::string subject =
      fmt::format("data {}, context {}{}", setup.data.identity(), config.step.sequence_length(),
                  config.step.frozen_type.is_q8 ? ", q8" : "");
  if (record.model != model) record = {.model = model};
  if (std::exchange(record.subject, subject) != subject) record.losses = {};

  const auto split_of = [&](Split split, std::vector<double>& losses) {
    losses.resize(least_of(communicator, std::ssize(losses)));  // One rank may see an older file.
    return PairsToScore{
        std::make_shared<const Pairs>(setup.data.leader(), split, config.step.sequence_length()), losses};
  };
  const std::array splits = {split_of(Split::train, record.losses.train),
                             split_of(Split::val, record.losses.val)};
  if (splits[0].left() + splits[1].left() == 0) return std::move(record.losses);

  const ReferenceModel reference(setup);
  const std::string earlier = std::exchange(record.identity, reference.files.identity());
  if (!earlier.empty() && earlier != record.identity) {
    throw InputError(
        "the reference {} has changed since the run began. Put the original back, or remove {} to go on with "
        "this one",
        reference_name(config), file.string());
  }
  record.losses.stop_reason = score_pairs(setup, reference, splits, interrupts, [&] {
    if (communicator.rank() == 0) record.write(file);
  });
  return std::move(record.losses);
}

void require_suitable_reference(const RunSetup& setup) { static_cast<void>(ReferenceModel(setup)); }

}  // namespace gptsmith
