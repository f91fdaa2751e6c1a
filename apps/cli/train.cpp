#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/output.h"
#include "cli/program_commands.h"
#include "cli/run_display.h"
#include "cli/signals.h"
#include "commands/summary.h"
#include "core/printable.h"
#include "core/units.h"
#include "run/run.h"

namespace gptsmith {
namespace {

DashboardFacts dashboard_facts(const RunPlan& plan, const Runtime& runtime) {
  const StepConfig& step = plan.config.step;
  return {.steps = plan.config.schedule.steps,
          .flops_per_token = step.flops_per_token() / plan.machine.ranks,
          .peak_flops = runtime.backend().describe().peak_flops,
          .memory_bytes = plan.memory.total_bytes()};
}

void suggest_next(const RunConfig& config, const RunOutcome& outcome) {
  const Path run = outcome.checkpoint.parent_path().parent_path();
  const std::string name = shell_word(run.string());
  if (outcome.start_is_best)
    notice("the validation loss never fell below step 0's, so {} is the model that the run began with",
           (run / "best").string());
  notice("the curves are in {}", (run / kReportFile).string());
  if (outcome.step < config.schedule.steps && !outcome.stopped_early) {
    notice("to go on: gptsmith train --out {} --resume", name);
  } else {
    notice("to try it: gptsmith {} {}", config.watch.samples_reply ? "chat" : "sample", name);
  }
}

void print_outcome(const Invocation& invocation, const RunOutcome& outcome) {
  const LogSummary& log = outcome.log;
  notice("goodput {:.0f}%: {} of {} went into steps that count{}", 100 * log.goodput(),
         format_seconds(log.step_seconds), format_seconds(log.run_seconds),
         log.events.empty() ? "" : "; " + log.describe_events());
  if (!invocation.wants_json()) {
    std::string loss = outcome.val_loss ? fmt::format(", validation loss {:.4f}", *outcome.val_loss) : "";
    if (outcome.val_loss && log.validation_step && log.validation_step != outcome.step)
      loss += fmt::format(" at step {}", *log.validation_step);
    print_result(fmt::format("step {}{}, saved as {}\n", outcome.step, loss, outcome.checkpoint.string()));
    return;
  }
  invocation.print_json(outcome_json(outcome));
}

RunOutcome train_and_show(RunSetup& setup, const Invocation& invocation) {
  RunDisplay display(dashboard_facts(setup.plan, setup.runtime), setup.start.request().watch.log_every);
  Interrupts interrupts;
  const SignalWatch signals(interrupts);
  return Run(setup, {display, interrupts, invocation.full_command()}).train();
}

int run_train(Invocation& invocation) {
  static_cast<void>(std::signal(SIGUSR1, SIG_IGN));  // Until there is something to save.
  // A reader of our output that goes away must not end the run. Ctrl-C also ends a `tee` before the save.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  RunRequest request;
  SettingTable flags;
  request.declare(flags);
  request.start.declare(flags);
  invocation.parse_quietly(flags);
  request.given = flags.given();

  return invocation.run_on_ranks(request.step, [&](Runtime& runtime) {
    invocation.warn_of_slips();
    RunSetup setup(request, runtime);
    announce(setup);
    RunOutcome outcome;
    try {
      outcome = train_and_show(setup, invocation);
    } catch (const StoppedBeforeStart& stop) {
      notice("{}", stop.what());
      return 128 + stop.reason;
    }
    try {
      print_outcome(invocation, outcome);
      suggest_next(setup.plan.config, outcome);
    } catch (const Error& error) {
      warn("{}. The run is saved as {}", error.what(), outcome.checkpoint.string());
    }
    return outcome.stop_reason == 0 ? 0 : 128 + outcome.stop_reason;
  });
}

}  // namespace

Command train_command() {
  return {.name = "train",
          .summary = kTrainSummary,
          .example = "gptsmith train --data data/novels --out runs/novels --time 10m",
          .run = run_train};
}

}  // namespace gptsmith
