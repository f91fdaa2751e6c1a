#include "run/checkpointer.h"

#include <utility>

#include "core/error.h"
#include "hub/model_location.h"
#include "run/stored_settings.h"

namespace gptsmith {
namespace {

// It grows with each release whose kernels give other last bits than the one before.
constexpr int kKernelRevision = 2;

std::string describe_arithmetic(const DeviceDescription& device, const MemoryLayout& layout) {
  return fmt::format("{} {} {}, kernel revision {}, micro-batch {}, head rows {}", device.device,
                     device.kernels, name_of(device.precision), kKernelRevision, layout.micro_batch,
                     layout.head_rows);
}

}  // namespace

Checkpointer::Checkpointer(Runtime& runtime, const RunPlan& plan, const Path& folder, TrainingTensors tensors,
                           std::shared_ptr<const Tokenizer> tokenizer, BaseModel base)
    : communicator_(runtime.communicator()),
      config_(plan.config),
      arithmetic_(describe_arithmetic(runtime.backend().describe(), plan.memory.layout)),
      contents_{.tensors = std::move(tensors),
                .settings = settings_text(plan.stored_request()),
                .tokenizer = std::move(tokenizer),
                .dropout = config_.step.update.dropout,
                .base = std::move(base)},
      folder_(folder),
      writer_(runtime.backend(), communicator_, RunFolder(folder)) {}

void Checkpointer::restore(const Checkpoint* checkpoint) {
  contents_.state = checkpoint != nullptr ? checkpoint->state() : RunState();
  state_ = contents_.state.saving;
  saved_step_ = checkpoint != nullptr ? checkpoint->state().step : -1;
  if (saved_step_ > 0 && arithmetic_ != state_.arithmetic && communicator_.rank() == 0) {
    warn("the run was computed with {} and goes on with {}. Its last bits may differ from an unbroken run's",
         state_.arithmetic, arithmetic_);
  }
  state_.arithmetic = arithmetic_;
}

bool Checkpointer::is_time_to_save() const {
  return config_.saving.interval_seconds > 0 && since_save_.seconds() >= config_.saving.interval_seconds;
}

bool Checkpointer::is_routine(const SaveOccasion& occasion) const {
  const int64_t every = config_.saving.every;
  return occasion.is_requested || occasion.is_last ||
         (occasion.step > 0 && every > 0 && occasion.step % every == 0);
}

bool Checkpointer::is_due(const SaveOccasion& occasion, const std::function<RunState()>& state) {
  // An earlier start's clean-up may have been cut off, and keeping fewer must free the disk before a save.
  if (!std::exchange(has_tidied_, true) && communicator_.rank() == 0)
    writer_.folder().tidy(retention(occasion));
  if (saved_step_ != occasion.step) {
    // Pretrained weights may move or change before a rewind wants them again.
    const bool is_origin = occasion.step == 0 && !config_.from.empty();
    return is_routine(occasion) || config_.saving.is_milestone(occasion.step) || occasion.is_best ||
           is_origin;
  }
  if (!contents_.state.owes_hooks) return false;
  if (const RunState now = state(); !now.owes_hooks) {
    contents_.state.owes_hooks = false;
    contents_.state.validation = now.validation;
    writer_.amend(contents_.state, retention(occasion));
  }
  return false;
}

void Checkpointer::save(RunState state, const Assessment& assessment, const SaveOccasion& occasion) {
  const Stopwatch clock;
  state_.is_routine = is_routine(occasion);
  state_.is_milestone = config_.saving.is_milestone(occasion.step);
  state_.assessment = assessment;
  if (!state_.anchor_batch && needs_anchor(occasion)) state_.anchor_batch = state.data.batch;
  state.saving = state_;
  contents_.state = std::move(state);
  writer_.start(contents_, retention(occasion));
  if (communicator_.rank() == 0) {
    notice("step {}  saving {}{}", occasion.step, checkpoint_folder(folder_, occasion.step).string(),
           is_bad(assessment.health) ? fmt::format(", {}: its loss is {:.3g} above the best",
                                                   name_of(assessment.health), assessment.excess_loss)
                                     : "");
  }
  if (!occasion.is_last) waited_seconds_ += clock.seconds();
  saved_step_ = occasion.step;
  since_save_ = {};
}

void Checkpointer::release_tensors() {
  const Stopwatch clock;
  writer_.release_tensors();
  waited_seconds_ += clock.seconds();
}

void Checkpointer::finish() {
  writer_.finish();
  communicator_.gather("");  // No rank exits before the checkpoint is safe.
}

void Checkpointer::recover() {
  try {
    finish();
  } catch (const Error& error) {
    warn("{}", error.what());
  }
  const std::vector<int64_t> steps = checkpoint_steps(folder_);
  saved_step_ = std::stoll(communicator_.gather(std::to_string(steps.empty() ? -1 : steps.back())).front());
  has_tidied_ = true;
}

void Checkpointer::start_folder() {
  if (communicator_.rank() == 0) writer_.folder().open(contents_.settings);
  state_.anchor_batch.reset();
}

// The steps from any earlier checkpoint to the cut repeat exactly, so it does not matter which ones exist.
std::optional<Checkpoint> Checkpointer::find_rewind_point(int64_t batch, const GuardState& guards) {
  writer_.finish();
  ResumePoint point = find_resume_point(communicator_, folder_, {.batch = batch});
  for (const std::string& fault : point.faults) warn("{}", fault);
  const bool had_checkpoint =
      guards.settled_batch > 0 || (state_.anchor_batch && *state_.anchor_batch <= batch);
  if (!point.checkpoint && had_checkpoint) {
    throw Error(
        "cannot rewind: no sound checkpoint from batch {} or before is left. Restore one, or go on without "
        "rewinds: [[resume]] [[max-rewinds=0]] [[allow-change=max-rewinds]]",
        batch);
  }
  return std::move(point.checkpoint);
}

void Checkpointer::remove_later_checkpoints() {
  if (communicator_.rank() != 0) return;
  writer_.folder().remove_after(saved_step_);
  writer_.folder().point_links();
}

std::optional<int64_t> Checkpointer::last_healthy_step() {
  const std::span<const Saved> saved = writer_.folder().saved();
  const std::optional<size_t> index = last_healthy_of(saved);
  return index ? std::optional(saved[*index].step) : std::nullopt;
}

// Whether a rewind would need a checkpoint. Random initial weights can be drawn again instead.
bool Checkpointer::needs_anchor(const SaveOccasion& occasion) const {
  return occasion.rewind_reach && (*occasion.rewind_reach > 0 || !config_.from.empty());
}

Retention Checkpointer::retention(const SaveOccasion& occasion) const {
  const bool may_rewind = needs_anchor(occasion) && occasion.step < config_.schedule.steps;
  return {.keep = config_.saving.keep,
          .milestone_weights_only = config_.saving.milestone_weights_only,
          .rewind_batch = may_rewind ? occasion.rewind_reach : std::nullopt};
}

}  // namespace gptsmith
