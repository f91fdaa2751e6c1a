#include "commands/invocation.h"

#include "core/error.h"
#include "run/request.h"
#include "runtime/runtime.h"

namespace gptsmith {
namespace {

class FlagVisitor final : public Invocation {
 public:
  explicit FlagVisitor(std::function<void(const Setting&)> visit) : visit_(std::move(visit)) {}

  void parse_quietly(SettingTable& flags) override {
    std::ranges::for_each(flags.all(), visit_);
    throw HelpShown();
  }
  void print(std::string_view /*text*/) const override {}

 private:
  std::function<void(const Setting&)> visit_;
};

}  // namespace

void Invocation::parse(SettingTable& flags) {
  parse_quietly(flags);
  warn_of_slips();
  flags.warn_of_idle(flags.given());
}

void Invocation::print_json(const Json& result) const { print(json_text(result) + '\n'); }

void Invocation::require_standard_input(std::string_view setting) const {
  throw InputError("{} is required", spell_setting(setting)).about(setting);
}

int Invocation::run_on_ranks(StepSettings& settings, const std::function<int(Runtime&)>& body) const {
  if (settings.ranks > 1) throw InputError("[[ranks]] needs the program, which can start processes");
  settings.ranks.reset();
  Runtime runtime;
  return body(runtime);
}

void for_each_flag(const Command& command, const std::function<void(const Setting&)>& visit) {
  FlagVisitor visitor(visit);
  try {
    command.run(visitor);
  } catch (const HelpShown&) {
    return;
  }
}

}  // namespace gptsmith
