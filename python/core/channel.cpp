#include "python/core/channel.h"

#include <csignal>

#include "commands/summary.h"
#include "core/printable.h"
#include "core/stopwatch.h"
#include "io/config_file.h"

namespace gptsmith::python {
namespace {

class StatusLine final : public ProgressView {
 public:
  StatusLine(Channel& channel, ProgressStart start, bool may_throw)
      : channel_(channel), start_(std::move(start)), may_throw_(may_throw) {}
  ~StatusLine() override { channel_.post("status", ""); }
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  void advance(int64_t amount) override {
    if (may_throw_) channel_.check_cancelled();
    done_ += amount;
    const double seconds = clock_.seconds();
    if (seconds < next_showing_) return;
    next_showing_ = seconds + 0.2;
    channel_.post("status",
                  printable(fmt::format("{}: {}", start_.label, describe_progress(start_, done_, seconds))));
  }

 private:
  Channel& channel_;
  ProgressStart start_;
  bool may_throw_;
  int64_t done_ = start_.done;
  double next_showing_ = 1;
  Stopwatch clock_;
};

}  // namespace

void Channel::on_message(Severity severity, std::string_view text) {
  post(severity == Severity::warning ? "warning" : "notice", printable(text));
}

std::unique_ptr<ProgressView> Channel::on_progress(const ProgressStart& start) {
  return std::make_unique<StatusLine>(*this, start, !is_for_run_ || start.unit == ProgressStart::Unit::bytes);
}

std::string Channel::spell(std::string_view name, std::string_view value) const {
  if (value.empty()) return keyword_of(name);
  const bool is_number = value.find_first_not_of("0123456789.e+-") == std::string_view::npos && value != "-";
  const bool is_field = value.starts_with('{');  // Of the message's format: what it holds is not known yet.
  return fmt::format("{0}={1}{2}{1}", keyword_of(name), is_number || is_field ? "" : "\"", value);
}

void Channel::post(std::string kind, std::string text) {
  const std::scoped_lock lock(mutex_);
  events_.push_back({std::move(kind), std::move(text)});
  posted_.notify_all();
}

std::vector<Channel::Event> Channel::take(double seconds) {
  std::unique_lock lock(mutex_);
  if (seconds > 0)
    posted_.wait_for(lock, std::chrono::duration<double>(seconds), [this] { return !events_.empty(); });
  return std::exchange(events_, {});
}

void Channel::cancel() { interrupts_.request_stop(SIGINT); }

void Channel::check_cancelled() const {
  if (interrupts_.stop_reason() != 0) throw Cancelled();
}

std::string keyword_of(std::string_view setting) {
  if (setting == "from") return "from_";
  std::string keyword(setting);
  for (char& c : keyword) c = c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return keyword;
}

void set_keywords(Keywords keywords, SettingTable& table) {
  const auto config = keywords.extract("config");
  for (const auto& [keyword, values] : keywords) {
    const auto setting =
        std::ranges::find(table.all(), keyword, [](const Setting& one) { return keyword_of(one.name); });
    if (setting == table.all().end()) {
      std::vector<std::string> known;
      for (const Setting& one : table.all()) known.push_back(keyword_of(one.name));
      const std::optional<std::string> guess = closest_name(keyword, known);
      throw InputError("unknown keyword {}{}", keyword, guess ? "; did you mean " + *guess + "?" : "")
          .about(keyword);
    }
    table.set(setting->name, values, Setting::Source::caller);
  }
  if (config && config.mapped().size() != 1) throw InputError("[[config]] takes one file");
  if (config) read_config_file(find_config(config.mapped().front()), table);
  table.check_required();
}

}  // namespace gptsmith::python
