#include "run/start.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "core/error.h"
#include "io/files.h"
#include "run/named_messages.h"
#include "run/named_paths.h"
#include "run/stored_settings.h"

namespace gptsmith {
namespace {

void refuse_resuming_a_model(const Path& folder) {
  if (!is_model_folder(folder)) return;
  if (!is_checkpoint_folder(folder) || !Checkpoint(folder).has_optimizer()) {
    throw InputError("{}", weights_only_explanation(folder));
  }
  throw InputError(
      "{0} is one checkpoint. Give [[out]] its run's folder, or start a new run with [[branch={0}]]",
      folder.string());
}

}  // namespace

RunStart::RunStart(RunRequest request, Communicator& communicator)
    : request_(std::move(request)), communicator_(communicator), folder_(request_.out.value_or("")) {
  if (!request_.out)
    throw InputError("[[out]] is required: the folder for the run's settings, metrics and checkpoints");
  const StartSettings start = request_.start;
  read_allowed_changes();
  if (start.resume) refuse_resuming_a_model(folder_);
  if (const auto loss = lost_checkpoints(folder_)) throw InputError("{}", *loss);
  is_restart_ = start.resume && holds_run(folder_);
  if (start.back_to && !is_restart_) throw InputError("[[back-to]] needs [[resume]], and a run in [[out]]");
  if (!is_restart_) require_room_for_run(folder_);
  if (is_restart_) find_own_checkpoint();

  // A branch that was cut off as it began has its checkpoint but not yet its own settings.
  const bool has_settings = is_restart_ && is_file(folder_ / kSettingsFile);
  is_branch_ = start.branch && !has_settings;
  if (is_branch_ && !point_.checkpoint) find_branch_point(*start.branch);
  if (has_settings || point_.checkpoint) adopt_stored_settings();
  if (request_.sources().empty()) {
    if (start.resume)
      throw InputError("{} holds no run to resume. To start one, add [[data]]", folder_.string());
    throw InputError("[[data]] is required: a folder that prepare made, or another tool's shards");
  }
  if (std::optional<std::string>& from = request_.step.model.from;
      from && !point_.checkpoint && is_folder(*from))
    from = source_.emplace(*from).name();
  pin_paths(request_, stored_);
}

void RunStart::adopt_stored_settings() {
  const Checkpoint* checkpoint = point_.checkpoint ? &*point_.checkpoint : nullptr;
  const bool goes_back = checkpoint != nullptr && request_.start.back_to;
  RunRequest& stored = stored_.emplace(goes_back ? read_settings(checkpoint->settings_file())
                                                 : settings_of_run(folder_, checkpoint));
  const bool is_edited =
      checkpoint != nullptr && !is_branch_ && !goes_back && was_edited(folder_ / kSettingsFile, stored);
  if (is_branch_) plan_decay();
  leave_old_device();
  request_ = with_stored(request_, stored);
  // An edit of RUN/config.toml asks for a change as a given setting does, and needs the same permission.
  if (is_edited) stored = read_settings(checkpoint->settings_file());

  std::optional<std::string>& from = request_.step.model.from;
  const std::optional<std::string>& pinned = stored.step.model.from;
  if (from && pinned && may_be_same_model(*from, *pinned)) {
    // Until the first checkpoint the weights are still needed, from wherever they are now.
    from = checkpoint != nullptr || is_folder(*pinned) ? *pinned : pinned_model(*from);
    stored.step.model.from = from;
  }
  for (const DataSource& source : request_.sources()) {
    if (is_folder(source.folder)) continue;
    const char* const setting = request_.data ? "data" : "mix";
    throw InputError("the run's data is not at {}. Say with {} where it is", source.folder,
                     spell_setting(setting))
        .about(setting);
  }
}

// If the new device lacks the stored precision or kernels, its own choice replaces them.
void RunStart::leave_old_device() {
  const Device wanted = request_.step.device.device;
  DeviceSettings& old = stored_->step.device;
  if (wanted == Device::automatic) return;
  if ((wanted == Device::cuda) != (old.device == Device::cuda)) old.kernels.reset();
  if (wanted == Device::cuda ? is_integer(old.precision) : old.precision == Precision::tf32) {
    old.precision = Precision::automatic;
    allowed_.insert(allowed_.end(), {"precision", "forward-precision"});
  }
}

void RunStart::read_allowed_changes() {
  SettingTable table;
  request_.declare(table);
  request_.start.declare(table);
  const StartSettings& start = request_.start;
  if (!start.allowed_changes.empty() && !start.resume && !start.branch) {
    throw InputError("[[allow-change]] needs [[resume]] or [[branch]]");
  }
  for (const std::string& names : start.allowed_changes) {
    std::istringstream stream(names);
    for (std::string name; std::getline(stream, name, ',');) {
      allowed_.push_back(name == "epochs" || name == "tokens" ? "steps" : table.at(name).name);
      if (name == "mix") allowed_.emplace_back("data");
      if (name == "precision") allowed_.emplace_back("forward-precision");
      if (name == "lr") allowed_.emplace_back("min-lr");
      if (name == "schedule") allowed_.emplace_back("decay-steps");
    }
  }
}

void RunStart::hold_folder() {
  held_.emplace(folder_);
  if (communicator_.rank() == 0) lock_.emplace(*held_);
}

void RunStart::find_own_checkpoint() {
  hold_folder();
  const std::optional<int64_t>& back_to = request_.start.back_to;
  point_ = find_resume_point(communicator_, folder_, {.step = back_to.value_or(Reach().step)});
  if (back_to && (point_.checkpoint ? point_.checkpoint->state().step : 0) != *back_to) {
    throw InputError(
        "[[back-to={}]]: {}. The run has checkpoints of the steps {}, and can start again from 0", *back_to,
        point_.faults.empty() ? "there is no such checkpoint" : point_.faults.front(),
        fmt::join(checkpoint_steps(folder_), ", "));
  }
  if (!point_.checkpoint && !point_.faults.empty()) {
    throw InputError(
        "no checkpoint of {} can be resumed:\n  {}\nRestore one from a copy, or choose another [[out]]",
        folder_.string(), fmt::join(point_.faults, "\n  "));
  }
}

void RunStart::find_branch_point(const std::string& source) {
  if (!is_folder(source)) throw InputError("[[branch]]: there is no folder {}", source);
  const Path folder = source_.emplace(source).name();
  if (!is_checkpoint_folder(folder)) throw InputError("[[branch]]: {}", weights_only_explanation(folder));
  point_.checkpoint.emplace(folder).verify_resumable();
}

// Turns the stored settings into those of a run that would have begun to decay at the checkpoint.
void RunStart::plan_decay() {
  const Schedule schedule = stored_->schedule();
  const int64_t step = point_.checkpoint->state().step;
  const bool is_wsd = schedule.kind == Schedule::Kind::wsd;
  if (!is_wsd && schedule.kind != Schedule::Kind::constant) {
    throw InputError(
        "[[branch]] needs a run whose [[schedule]] is wsd or constant. For this one, use [[from]]");
  }
  const int64_t stable_end = schedule.steps - (is_wsd ? schedule.decay_steps : 0);
  if (step < schedule.warmup || step > stable_end) {
    throw InputError("[[branch]]: step {} is outside the stable phase, steps {} to {}", step, schedule.warmup,
                     stable_end);
  }
  if (request_.length.epochs || request_.length.tokens) {
    throw InputError("give the length of a branch with [[decay-steps]] or [[steps]]");
  }
  const int64_t by_total = request_.length.steps ? *request_.length.steps - step : divide_up(step, 4);
  stored_->rate.schedule = Schedule::Kind::wsd;
  stored_->rate.decay_steps = request_.rate.decay_steps.value_or(std::max<int64_t>(by_total, 1));
  stored_->length.steps = request_.length.steps.value_or(step + *stored_->rate.decay_steps);
  if (request_.given.contains("min-lr")) stored_->rate.floor = request_.rate.floor;
  if (*stored_->length.steps - *stored_->rate.decay_steps < step) {
    throw InputError("[[steps={}]] leaves no room for the decay after step {}", *stored_->length.steps, step);
  }
}

std::optional<ModelFiles> RunStart::pretrained_model() const {
  const std::optional<std::string>& from = request_.step.model.from;
  if (!from) return std::nullopt;
  return point_.checkpoint ? point_.checkpoint->model() : ModelFiles(*from);
}

std::optional<ModelFiles> RunStart::resumed_model() const {
  return point_.checkpoint ? std::optional(point_.checkpoint->model()) : std::nullopt;
}

void RunStart::check_teacher(const std::string& identity) const {
  if (!point_.checkpoint || allows("teacher")) return;
  const std::string& earlier = point_.checkpoint->state().teacher;
  if (earlier.empty() || earlier == identity) return;
  throw InputError(
      "the teacher {} has changed since the run was saved. Put the original back, or add "
      "[[allow-change=teacher]]",
      request_.objective.teacher.value_or(""));
}

bool RunStart::allows(std::string_view name) const { return std::ranges::count(allowed_, name) > 0; }

void RunStart::check(const RunConfig& config, const Mixture& data) const {
  const bool has_new_data = point_.checkpoint && point_.checkpoint->state().data.identity != data.identity();
  if (!has_new_data && !allows("teacher") &&
      (!stored_ || changed_mathematics(*stored_, config.settled).empty()))
    request_.given.note_idle("allow-change", stored_ ? "nothing changes" : "the run is new");
  if (stored_) check_settings(config.settled);
  if (!point_.checkpoint) return;
  const Checkpoint& checkpoint = *point_.checkpoint;
  check_data(data);
  if (checkpoint.model().facts().config != config.step.model) {
    throw InputError("the model's shape and vocabulary cannot change within a run. Choose another [[out]]");
  }
  if (config.schedule.steps < checkpoint.state().step) {
    throw InputError("[[steps]] is {}, but the run is already at step {}", config.schedule.steps,
                     checkpoint.state().step);
  }
}

void RunStart::check_data(const Mixture& data) const {
  const std::string& identity = point_.checkpoint->state().data.identity;
  if (identity == data.identity()) return;
  if (!allows("data") && !stored_->mix.empty()) {
    throw InputError(
        "the run was trained on the mixture {}, and {} differs from that in its data or shares. Give [[mix]] "
        "the original, or add [[allow-change=data]] to go on with this",
        fmt::join(stored_->mix, " "), data.describe());
  }
  if (!allows("data")) {
    throw InputError(
        "the data in {} has changed: it is {} and the run was trained on {}. Give [[data]] the original, "
        "or add [[allow-change=data]] to go on with this",
        data.describe(), data.identity(), identity);
  }
  const auto tokenizer = point_.checkpoint->model().tokenizer();
  if (tokenizer && tokenizer->identity() != data.leader().tokenizer_identity()) {
    throw InputError(
        "{} was made with the tokenizer {}, but the run has {}. Prepare it with [[tokenizer={}]]",
        data.describe(), data.leader().tokenizer_identity(), tokenizer->identity(),
        point_.checkpoint->folder().string());
  }
}

void RunStart::check_settings(const RunRequest& settled) const {
  std::vector<std::string> names;
  std::vector<std::string> descriptions;
  for (const SettingChange& change : changed_mathematics(*stored_, settled)) {
    if (change.effect == Effect::fixed) {
      throw InputError(
          "{}, but the model and its optimizer cannot change within a run. Leave out {}, or choose another "
          "[[out]]",
          change.describe(), spell_setting(change.name));
    }
    if (allows(change.name)) continue;
    names.push_back(change.name);
    descriptions.push_back(change.describe());
  }
  if (names.empty()) return;
  throw InputError(
      "{}. That would change the run's mathematics. Keep the stored settings, or add [[allow-change={}]]",
      fmt::join(descriptions, "; "), fmt::join(names, ","));
}

void RunStart::open_folder(std::string_view settings) {
  communicator_.gather("");  // All ranks have seen the folder as it was.
  const int64_t step = point_.checkpoint ? point_.checkpoint->state().step : -1;
  if (communicator_.rank() == 0) {
    if (!is_restart_) {
      make_folder(folder_);
      hold_folder();
      require_room_for_run(folder_);  // Another trainer may have come and gone since we looked.
    }
    if (held_->name() != folder_ || held_->is_removed())
      throw InputError("{} was moved or removed while the run was starting", folder_.string());
    NamedMessages named(*held_);
    named([&] {
      RunFolder folder(held_->path());
      if (is_branch_ && !is_restart_) folder.adopt(*point_.checkpoint);
      // First, so that a crash leaves no later checkpoint under the earlier one's settings.
      if (point_.checkpoint || request_.start.back_to) folder.set_aside_after(step);
      folder.open(settings);
      lock_->cover_checkpoints();
    });
  }
  communicator_.gather("");
  if (!held_) hold_folder();
  if (point_.checkpoint) point_.checkpoint.emplace(checkpoint_folder(held_->path(), step));
}

}  // namespace gptsmith
