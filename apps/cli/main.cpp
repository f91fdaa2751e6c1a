#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "cli/command_line.h"
#include "cli/console.h"
#include "cli/output.h"
#include "cli/program_commands.h"
#include "core/error.h"
#include "corpus/readers/records.h"
#include "runtime/devices.h"

namespace gptsmith {
namespace {

std::string overview(const std::vector<Command>& commands) {
  std::string text =
      "gptsmith trains, fine-tunes and evaluates small language models.\n\nUsage: gptsmith COMMAND "
      "[FLAGS]\n\n";
  for (const Command& command : commands) text += fmt::format("  {:<12}{}\n", command.name, command.summary);
  return text + "\ngptsmith COMMAND --help lists a command's flags, with an example.";
}

// For --version: the version, and what this build can do on this machine.
std::string describe_build() {
  const BuildFacts build = build_facts();
  const std::optional<std::string> parquet = parquet_obstacle();
  return fmt::format("gptsmith {}\nCPU kernels  {}\nCUDA         {}\nMPI          {}\nParquet      {}\n",
                     library_version(), fmt::join(build.cpu_kernels, ", "),
                     build.gpus ? fmt::format("yes; GPUs here: {}", *build.gpus) : "no",
                     build.has_mpi ? "yes" : "no", parquet ? "no: " + *parquet : "yes");
}

// Otherwise the next file or socket would take a closed stream's number. Using the stream still fails.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

int dispatch(std::vector<std::string> arguments) {
  const std::vector<Command> commands = all_commands();
  if (arguments.empty()) {
    print_message(overview(commands));
    return 2;
  }
  if (arguments.size() == 2 && arguments[0] == "help") arguments = {arguments[1], "--help"};
  const std::string word = arguments.front();
  arguments.erase(arguments.begin());
  if (word == "--help" || word == "-h" || word == "help" || word == "--version") {
    print_result(word == "--version" ? describe_build() : overview(commands) + '\n');
    return 0;
  }

  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.name == word) {
      CommandLine invocation(command, std::move(arguments));
      return command.run(invocation);
    }
    names.emplace_back(command.name);
  }
  const auto guess = closest_name(word, names);
  throw InputError("unknown command '{}'; {}", word,
                   guess ? "did you mean " + *guess + "?" : "gptsmith --help lists them");
}

}  // namespace
}  // namespace gptsmith

int main(int argc, char** argv) {
  using gptsmith::notice;
  gptsmith::fill_closed_streams();
  gptsmith::Console console;
  const gptsmith::EventScope events(console);
  try {
    return gptsmith::dispatch({argv + 1, argv + argc});
  } catch (const gptsmith::HelpShown&) {
    return 0;
  } catch (const gptsmith::InputError& error) {
    notice("error: {}", error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    notice("error: out of memory. If the process has a limit (ulimit -v), raise it or use fewer --threads");
    return 1;
  } catch (const std::exception& error) {
    notice("error: {}", error.what());
    return 1;
  }
}
