#pragma once

#include <csignal>
#include <utility>
#include <vector>

namespace gptsmith {

bool is_ignored(int signal);

// While one of these lives, signals are noted and do not end the process:
//   SIGTERM, SIGINT, SIGHUP   ask it to save and stop. A second SIGINT ends it at once, with status 130.
//   SIGUSR1                   asks it to save and go on.
// Under nohup, SIGHUP stays ignored. A write past `ulimit -f` fails rather than kills.
class SignalWatch {
 public:
  SignalWatch();
  ~SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;

  int stop_signal() const;  // The first to come, or 0.
  bool take_save_request();

 private:
  void install(int signal, void (*handler)(int));

  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace gptsmith
