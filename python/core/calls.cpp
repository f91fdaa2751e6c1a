#include "python/core/calls.h"

#include <nlohmann/json.hpp>

#include "commands/chat_flags.h"
#include "commands/commands.h"
#include "commands/summary.h"

namespace gptsmith::python {
namespace {

class Script final : public Dialogue {
 public:
  Script(const Channel& channel, std::span<const std::string> messages)
      : channel_(channel), messages_(messages) {}

  std::optional<std::string> next() override {
    if (asked_ == messages_.size()) return std::nullopt;
    return messages_[asked_++];
  }
  bool was_interrupted() const override {
    channel_.check_cancelled();
    return false;
  }

 private:
  const Channel& channel_;
  std::span<const std::string> messages_;
  size_t asked_ = 0;
};

class KeywordCall final : public Invocation {
 public:
  KeywordCall(const Channel& channel, Keywords keywords, std::vector<std::string> messages,
              std::string& result)
      : channel_(channel), keywords_(std::move(keywords)), messages_(std::move(messages)), result_(result) {}

  void parse_quietly(SettingTable& flags) override { set_keywords(keywords_, flags); }
  void print(std::string_view text) const override { result_ += text; }
  void check_interrupted() const override { channel_.check_cancelled(); }
  std::unique_ptr<Dialogue> open_dialogue() const override {
    return std::make_unique<Script>(channel_, messages_);
  }

 private:
  const Channel& channel_;
  Keywords keywords_;
  std::vector<std::string> messages_;
  std::string& result_;
};

void declare_training(RunRequest& request, SettingTable& table) {
  request.declare(table);
  request.start.declare(table);
}

int declare_train_only(Invocation& invocation) {
  RunRequest request;
  SettingTable table;
  declare_training(request, table);
  invocation.parse_quietly(table);
  throw Error("train runs a step at a time");
}

// As the program would be called.
std::vector<std::string> command_of(const Keywords& keywords) {
  std::vector<std::string> command = {"train"};
  for (const auto& [keyword, values] : keywords) {
    std::string flag = keyword.substr(0, keyword.find_last_not_of('_') + 1);
    std::ranges::replace(flag, '_', '-');
    for (const std::string& value : values) command.push_back(fmt::format("--{}={}", flag, value));
  }
  return command;
}

// Its destructor would wait for threads that a forked process does not have.
template <typename T>
void abandon(std::unique_ptr<T>& owner) {
  [[maybe_unused]] const T* const left = owner.release();
}

RunSetup& announced(RunSetup& setup) {
  announce(setup);
  return setup;
}

}  // namespace

bool Turns::is_forked() const { return getpid() != process_; }

std::unique_lock<std::timed_mutex> Turns::take(const Channel* waiter) {
  if (is_forked()) throw Error("a run or a model does not survive a fork; open it in the child process");
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_for(std::chrono::milliseconds(50))) {
    if (waiter != nullptr) waiter->check_cancelled();
  }
  return lock;
}

std::vector<Command> module_commands() {
  std::vector<Command> commands = shared_commands();
  commands.push_back({.name = "train", .summary = kTrainSummary, .run = declare_train_only});
  return commands;
}

std::string run_command(Channel& channel, std::string_view name, Keywords keywords,
                        std::vector<std::string> messages) {
  const EventScope scope(channel);
  const std::vector<Command> commands = shared_commands();
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end()) throw InputError("there is no command {}", name);
  std::string result;
  KeywordCall call(channel, std::move(keywords), std::move(messages), result);
  command->run(call);
  return result;
}

// Every so many steps if the user asks for that, and otherwise in a status line.
class StepDisplay final : public RunObserver {
 public:
  StepDisplay(Channel& channel, const RunSetup& setup)
      : channel_(channel),
        steps_(setup.plan.config.schedule.steps),
        every_(setup.start.request().watch.log_every) {}

  void on_step(const StepReport& report) override {
    if (every_) {
      if (*every_ > 0 && report.step % *every_ == 0) notice("{}", describe_step(report, steps_));
    } else if (since_showing_.seconds() >= 0.2) {
      channel_.post("status", describe_step(report, steps_));
      since_showing_ = {};
    }
  }

 private:
  Channel& channel_;
  int64_t steps_;
  std::optional<int64_t> every_;
  Stopwatch since_showing_;
};

// A run with all that it refers to.
struct Training::Live {
  Live(Channel& channel, const RunRequest& request, std::vector<std::string> command)
      : setup(request, runtime),
        display(channel, setup),
        run(announced(setup), {display, channel.interrupts(), std::move(command)}) {}

  Runtime runtime;
  RunSetup setup;
  StepDisplay display;
  Run run;
};

Training::Training(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {
  channel_->leave_stopping_to_run();
}

Training::~Training() {
  if (turns_.is_forked()) abandon(live_);
  const EventScope scope(*channel_);
  live_.reset();
}

void Training::open(const Keywords& keywords) {
  const EventScope scope(*channel_);
  const auto turn = turns_.take();
  RunRequest request;
  SettingTable table;
  declare_training(request, table);
  set_keywords(keywords, table);
  request.given = table.given();
  if (request.step.ranks > 1) throw InputError("a Run is one process; for [[ranks]], call train()");
  request.step.ranks.reset();
  live_ = std::make_unique<Live>(*channel_, request, command_of(keywords));
}

std::optional<StepReport> Training::step() {
  const EventScope scope(*channel_);
  const auto turn = turns_.take();
  // A step that fails may be half done, so the run is kept only if this one returns.
  std::unique_ptr<Live> live = std::move(live_);
  std::optional<StepReport> report = live ? live->run.step() : std::nullopt;
  live_ = std::move(live);
  return report;
}

std::optional<std::string> Training::finish() {
  const EventScope scope(*channel_);
  if (turns_.is_forked()) return std::nullopt;
  const auto turn = turns_.take();
  const std::unique_ptr<Live> live = std::move(live_);
  if (!live) return std::nullopt;
  channel_->post("status", "");
  return json_text(outcome_json(live->run.finish()));
}

SharedModel::SharedModel(std::shared_ptr<Channel> channel, const std::string& name, Keywords keywords)
    : first_channel_(std::move(channel)) {
  const EventScope scope(*first_channel_);
  DeviceSettings device;
  WeightType type = WeightType::automatic;
  SettingTable table;
  declare_decoding(table, device, type);
  set_keywords(std::move(keywords), table);
  table.warn_of_idle(table.given());
  model_ = LoadedModel::open(name, device, type);
}

SharedModel::~SharedModel() {
  if (turns_.is_forked()) abandon(model_);
}

std::string SharedModel::generate(Channel& channel, const std::string& prompt, Keywords keywords) {
  return use(channel, [&](LoadedModel& model) {
    GenerationSettings generation;
    SettingTable table;
    generation.declare(table);
    set_keywords(std::move(keywords), table);
    table.warn_of_idle(table.given());
    const TextListener listener = [&](int64_t /*sample*/, std::string_view text) {
      channel.check_cancelled();
      if (!text.empty()) channel.post("text", std::string(text));
    };
    return model.generate(prompt, generation.request(), listener).samples.front().text;
  });
}

std::string SharedModel::chat(Channel& channel, std::span<const std::pair<std::string, std::string>> messages,
                              Keywords keywords) {
  return use(channel, [&](LoadedModel& model) {
    if (!messages.empty() && messages.front().first == "system") {
      keywords["system"].push_back(messages.front().second);
      messages = messages.subspan(1);
    }
    bool alternates = messages.size() % 2 == 1;
    for (size_t i = 0; i < messages.size(); ++i)
      alternates &= messages[i].first == (i % 2 == 0 ? "user" : "assistant");
    if (!alternates) {
      throw InputError(
          "[[messages]] must have the roles user and assistant in turns, after any system message, and end "
          "with the user's");
    }
    ChatFlags flags;
    SettingTable table;
    flags.declare(table);
    set_keywords(std::move(keywords), table);
    table.warn_of_idle(table.given());
    warn_if_not_for_chat(model.tokenizer(), flags.settings(), model.files().location().name());

    Chat conversation = model.chat(flags.settings());
    for (size_t i = 1; i < messages.size(); i += 2)
      conversation.recall(messages[i - 1].second, messages[i].second);
    const Reply reply = conversation.respond(messages.back().second, [&](std::string_view text) {
      channel.check_cancelled();
      if (!text.empty()) channel.post("text", std::string(text));
      return true;
    });
    explain_reply(reply);
    return reply.text;
  });
}

}  // namespace gptsmith::python
