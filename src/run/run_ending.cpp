// How a run ends: in good order, by diverging, or by a failure.
#include "run/run.h"

#include "io/files.h"
#include "run/way_back.h"

namespace gptsmith {

template <typename Work>
auto Run::saving_on_failure(const Work& work) {
  return named_([&] {
    try {
      return work();
    } catch (const InputError& error) {
      throw InputError("{}{}", error.what(), save_after_failure()).about(error.setting());
    } catch (const Error& error) {
      throw Error("{}{}", error.what(), save_after_failure()).about(error.setting());
    } catch (...) {
      if (const std::string outlook = save_after_failure(); !outlook.empty())
        warn("stopping on an error{}", outlook);
      throw;
    }
  });
}

std::optional<StepReport> Run::step() {
  return saving_on_failure([&] { return take_step(); });
}

RunOutcome Run::finish() {
  return saving_on_failure([&] { return conclude(); });
}

RunOutcome Run::conclude() {
  save_if_due(true);
  const ValidationState& validation = best_loss_.state();
  if (is_out_of_patience() && steps_timed_ > 0) {
    metrics_.event(step_, "early_stop",
                   fmt::format("stopping early: {} validations have not beaten step {}",
                               validation.evaluations_since_best, validation.best_step));
  }
  checkpointer_.finish();
  if (stop_reason_ != 0)
    metrics_.event(step_, "signal", compose("stopped by signal {}; [[resume]] continues", stop_reason_));

  // A run with steps left may yet recover, and one that has stopped early has its best checkpoint.
  const Assessment last = checkpointer_.state().assessment;
  const std::string finding =
      fmt::format("its loss at step {} is {:.3g} above the best that it reached", step_, last.excess_loss);
  const bool is_untrained =
      last.excess_loss > health_.untrained_loss() - health_.state().best_loss.value_or(0);
  const bool is_final = (step_ == config_.schedule.steps && health_.is_beyond_doubt(last)) ||
                        (is_untrained && !is_out_of_patience());
  if (last.health == Health::diverged && is_final && stop_reason_ == 0) end_as_diverged(finding);
  if (is_bad(last.health) && cluster_.rank() == 0)
    warn("the run may have diverged: {}. {}", finding, way_back());

  const auto tokens = static_cast<double>(steps_timed_ * config_.step.tokens());
  return {.step = step_,
          .loss = loss_,
          .val_loss = validation.last_loss,
          .tokens_per_s = steps_timed_ == 0 ? 0 : tokens / seconds_timed_,
          .save_wait_seconds = checkpointer_.waited_seconds(),
          .check_seconds = check_seconds_,
          .checkpoint = checkpoint_folder(folder_.name(), checkpointer_.saved_step()),
          .health = last.health,
          .stop_reason = stop_reason_,
          .stopped_early = is_out_of_patience(),
          .start_is_best = best_loss_.state().best_loss && best_loss_.state().best_step == 0 &&
                           best_loss_.state().evaluations_since_best > 0,
          .log = metrics_.summary()};
}

void Run::end_as_diverged(const std::string& finding) {
  is_between_steps_ = false;  // There is nothing more that is worth saving.
  checkpointer_.finish();
  const std::string message = "the run has diverged: " + finding;
  metrics_.record_event(step_, "diverged", message);
  throw Error("{}. {}", message, cluster_.rank() == 0 ? way_back() : "").about("lr");
}

void Run::end_as_hopeless() {
  end_as_diverged(fmt::format("at step {} {}, and an untrained model has {:.3g}", step_, describe_rise(),
                              health_.untrained_loss()));
}

std::string Run::describe_rise() const {
  const HealthState& health = health_.state();
  return fmt::format("the loss has risen to {:.4g}, from {:.4g} at step {}", health_.level(),
                     health.best_loss.value_or(0), health.best_step);
}

std::string Run::way_back() {
  return describe_way_back(folder_.name(), checkpointer_.last_healthy_step(), config_);
}

void Run::require_folder() {
  failure_.attempt([&] {
    if (folder_.is_removed()) throw Error("the run's folder, {}, has been removed", folder_.name().string());
  });
  failure_.raise_on_all(cluster_.communicator);
}

// Returns what to add to the failure's message.
std::string Run::save_after_failure() {
  // Each rank has a part of the optimizer's state, so it takes all of them to save.
  const bool is_shared = cluster_.ranks() == 1 || failure_.was_raised() || checkpointer_.has_failed() ||
                         guards_.has_met_faulty_machine();
  if (!is_between_steps_ || !is_shared) return "";
  try_to_save();
  const int64_t saved = checkpointer_.saved_step();
  if (saved == step_) {
    const std::string outlook = compose("The run is saved as {}, and [[resume]] continues it",
                                        checkpoint_folder(folder_.name(), step_).string());
    metrics_.record_event(step_, "error", "stopped by an error. " + outlook);
    return ".\n" + outlook;
  }
  return compose(
      ".\nWith [[resume]] the run will {}. A lower [[keep]] takes less room",
      saved < 0 ? "start again" : fmt::format("continue from step {}, whose checkpoint is whole", saved));
}

// A folder that is being removed may still be there at the first try, and take that checkpoint with it.
void Run::try_to_save() {
  const auto is_folder_lost = [&] {
    const bool is_lost =
        folder_.is_removed() || !is_file(folder_.path() / kSettingsFile) || lost_checkpoints(folder_.path());
    return least_of(cluster_.communicator, is_lost ? 0 : 1) == 0;
  };
  for (int turn = 0; turn < 3; ++turn) {
    try {
      checkpointer_.recover();
      if (turn < 2 && is_folder_lost()) {
        move_to_new_folder();
      } else if (turn > 0) {
        return;
      }
      save_as_it_stands();
    } catch (const std::exception& error) {  // The first failure is the one that is on its way to the user.
      warn("could not save before stopping: {}", error.what());
      if (cluster_.ranks() > 1 && !checkpointer_.has_failed()) return;
    }
  }
}

void Run::save_as_it_stands() {
  if (checkpointer_.saved_step() == step_ || !trainer_.has_finite_weights()) return;
  Assessment assessment;
  try {
    assessment = health_.assess();
  } catch (const Error&) {  // The data is out of reach, so the training losses are all the evidence there is.
    assessment = health_.assess_without_probes();
  }
  checkpointer_.save(state(), assessment, occasion(true));
  checkpointer_.finish();
}

// Under the old name, if nothing else has taken that.
void Run::move_to_new_folder() {
  Path name;
  if (cluster_.rank() == 0) {
    const Path old = std::filesystem::absolute(folder_.name() / "").parent_path();
    make_folder(old.parent_path());
    std::error_code error;
    for (name = old; !std::filesystem::create_directory(name, error); name += "-rescued") {
      if (error && error != std::errc::file_exists) throw_file_error("make the folder", name, error.value());
    }
  }
  folder_.replace(cluster_.communicator.gather(name.string()).front());
  checkpointer_.start_folder();
  checkpointer_.recover();
}

}  // namespace gptsmith
