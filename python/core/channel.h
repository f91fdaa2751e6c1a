// What passes between Python and the library during a call. The library never calls Python: it leaves events
// here, and Python takes them on its own thread. So no C++ code needs the GIL, and warnings and Ctrl-C happen
// where Python expects them.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "core/settings.h"
#include "run/client.h"

namespace gptsmith::python {

// By keyword, as text.
using Keywords = std::map<std::string, std::vector<std::string>>;

struct Cancelled : std::exception {};

class Channel final : public EventSink {
 public:
  struct Event {
    std::string kind;  // notice, warning, status (empty to clear it), text, or end
    std::string text;
  };

  void on_message(Severity severity, std::string_view text) override;
  std::unique_ptr<ProgressView> on_progress(const ProgressStart& start) override;
  std::string spell(std::string_view name, std::string_view value) const override;

  void post(std::string kind, std::string text);
  // It waits up to that long for the first.
  std::vector<Event> take(double seconds);

  // A run then saves and stops. Other work throws Cancelled where it next checks.
  void cancel();
  void check_cancelled() const;
  // A run looks at the interrupts itself, and must save what it has done. Only its downloads then throw.
  void leave_stopping_to_run() { is_for_run_ = true; }
  Interrupts& interrupts() { return interrupts_; }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Event> events_;
  Interrupts interrupts_;
  bool is_for_run_ = false;
};

// min-lr is min_lr, MODEL is model, and from is from_.
std::string keyword_of(std::string_view setting);

// Then reads the file that `config` names, if any. Throws InputError.
void set_keywords(Keywords keywords, SettingTable& table);

}  // namespace gptsmith::python
