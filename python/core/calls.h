// What the module can do, in plain C++. Each call is made without the GIL, and heard by its channel.
#pragma once

#include <unistd.h>

#include "commands/invocation.h"
#include "infer/reading.h"
#include "python/core/channel.h"

namespace gptsmith::python {

// The shared commands and train, which only declares its settings here: Training runs it.
std::vector<Command> module_commands();
// Returns its JSON. `messages` are the user's, for chat.
std::string run_command(Channel& channel, std::string_view name, Keywords keywords,
                        std::vector<std::string> messages);

// Lets the threads of one process use something in turns.
class Turns {
 public:
  // Throws in a forked process, or if the waiter is cancelled.
  std::unique_lock<std::timed_mutex> take(const Channel* waiter = nullptr);
  bool is_forked() const;

 private:
  std::timed_mutex mutex_;
  pid_t process_ = getpid();
};

class Training {
 public:
  explicit Training(std::shared_ptr<Channel> channel);
  ~Training();
  Training(const Training&) = delete;
  Training& operator=(const Training&) = delete;

  void open(const Keywords& keywords);
  // Nothing once the run is over, has been cancelled or has failed.
  std::optional<StepReport> step();
  // Saves, frees the memory and the folder, and gives the JSON of train. Nothing if the run is not open.
  std::optional<std::string> finish();

 private:
  struct Live;

  std::shared_ptr<Channel> channel_;
  Turns turns_;
  std::unique_ptr<Live> live_;
};

class SharedModel {
 public:
  SharedModel(std::shared_ptr<Channel> channel, const std::string& name, Keywords keywords);
  ~SharedModel();
  SharedModel(const SharedModel&) = delete;
  SharedModel& operator=(const SharedModel&) = delete;

  // The text also goes to the channel as it is made.
  std::string generate(Channel& channel, const std::string& prompt, Keywords keywords);
  // Each message is a role and its content.
  std::string chat(Channel& channel, std::span<const std::pair<std::string, std::string>> messages,
                   Keywords keywords);

  template <typename Work>
  auto use(Channel& channel, const Work& work) {
    const EventScope scope(channel);
    const auto turn = turns_.take(&channel);
    return work(*model_);
  }
  const LoadedModel& weights() const { return *model_; }  // They never change.

 private:
  std::shared_ptr<Channel> first_channel_;  // The back end's threads may still refer to it.
  Turns turns_;
  std::unique_ptr<LoadedModel> model_;
};

}  // namespace gptsmith::python
