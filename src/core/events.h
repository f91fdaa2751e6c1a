// What the library has to say while it works. It prints nothing: its client listens through an EventSink.
//
// A message names a setting as [[name]], or with a value as [[name=value]], and the client spells that in its
// own way: as a flag, a keyword or a key. Only the format is searched for these, and never its arguments, so
// a user's text stays as it is.
#pragma once

#include <fmt/format.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "core/integers.h"

namespace gptsmith {

enum class Severity : uint8_t { notice, warning };

// A long piece of work, such as a download.
struct ProgressStart {
  enum class Unit : uint8_t { bytes, items };

  std::string label;
  int64_t total = 0;  // 0 if unknown.
  Unit unit = Unit::bytes;
  int64_t done = 0;  // By an earlier attempt.
};

// Follows that work until it is destroyed. Calls of advance() do not overlap.
class ProgressView {
 public:
  virtual ~ProgressView() = default;
  virtual void advance(int64_t amount) = 0;
};

// Any of the library's threads may call it, several at once. This base hears everything and does nothing.
class EventSink {
 public:
  virtual ~EventSink() = default;

  virtual void on_message(Severity /*severity*/, std::string_view /*text*/) {}
  // May give null.
  virtual std::unique_ptr<ProgressView> on_progress(const ProgressStart& /*start*/) { return nullptr; }
  // How the client's users would write a setting. `value` may be empty. By default it is `name = value`.
  virtual std::string spell(std::string_view name, std::string_view value) const;
};

// While it lives, `sink` hears the work that this thread does, and that of the threads that it hands work to.
// It is a scope and not an argument because the deepest file reader may have to warn.
class EventScope {
 public:
  explicit EventScope(EventSink& sink);
  ~EventScope();
  EventScope(const EventScope&) = delete;
  EventScope& operator=(const EventScope&) = delete;

 private:
  EventSink* outer_;
};

// The sink of this thread's innermost scope, or one that does nothing.
EventSink& current_sink();

// `work`, to be called on another thread and heard by this one's sink.
template <typename Work>
auto with_current_sink(Work work) {
  return [&sink = current_sink(), work = std::move(work)](auto&&... arguments) {
    const EventScope scope(sink);
    return work(std::forward<decltype(arguments)>(arguments)...);
  };
}

// A setting whose name is known only at run time, as the client spells it.
inline std::string spell_setting(std::string_view name, std::string_view value = "") {
  return current_sink().spell(name, value);
}

// Our own text, with each [[name]] and [[name=value]] spelled.
std::string spell_settings_in(std::string_view text);

// The text of a checked format. Old and new versions of fmt have no way in common to ask for it.
template <typename Format>
fmt::string_view text_of_format(const Format& format) {
  if constexpr (requires { format.get(); }) {
    return format.get();
  } else {
    return format;
  }
}

std::string compose_from(fmt::string_view format, fmt::format_args arguments);

// Like fmt::format, for part of a message that names settings.
template <typename... Args>
std::string compose(fmt::format_string<Args...> format, Args&&... args) {
  return compose_from(text_of_format(format), fmt::make_format_args(args...));
}

template <typename... Args>
void notice(fmt::format_string<Args...> format, Args&&... args) {
  current_sink().on_message(Severity::notice,
                            compose_from(text_of_format(format), fmt::make_format_args(args...)));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  current_sink().on_message(Severity::warning,
                            compose_from(text_of_format(format), fmt::make_format_args(args...)));
}

}  // namespace gptsmith
