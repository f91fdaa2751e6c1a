#include "cli/launcher.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <thread>

#include "cli/signals.h"
#include "comm/world.h"
#include "core/error.h"
#include "platform/processes.h"

namespace gptsmith {
namespace {

constexpr int kCannotExecute = 127;

// MPICH puts a proxy between mpirun and the ranks.
std::vector<pid_t> ranks_under(pid_t mpirun) {
  std::vector<pid_t> ranks;
  const std::filesystem::path program = program_of(getpid());
  for (std::vector<pid_t> waiting = children_of(mpirun); !waiting.empty();) {
    const pid_t process = waiting.back();
    waiting.pop_back();
    if (program_of(process) == program) {
      ranks.push_back(process);
    } else {
      std::ranges::copy(children_of(process), std::back_inserter(waiting));
    }
  }
  return ranks;
}

// Passes what is written to a pipe on to one of our streams, and drops it if that cannot be written.
class Relay {
 public:
  explicit Relay(int stream) {
    if (pipe(ends_.data()) != 0) throw Error("cannot make a pipe for mpirun");
    for (const int end : ends_) fcntl(end, F_SETFD, FD_CLOEXEC);
    copier_ = std::jthread([source = ends_[0], stream] {
      std::array<char, PIPE_BUF> chunk{};
      for (ssize_t length = 0; (length = read(source, chunk.data(), chunk.size())) > 0;) {
        for (ssize_t done = 0, more = 0; done < length && more >= 0; done += more)
          more = write(stream, &chunk.at(done), length - done);
      }
    });
  }
  // It waits until the other writers have gone too.
  ~Relay() {
    close(ends_[1]);
    copier_.join();
    close(ends_[0]);
  }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  int inlet() const { return ends_[1]; }

 private:
  std::array<int, 2> ends_{};
  std::jthread copier_;
};

// Our environment, with Open MPI's settings, which another MPI ignores. None reaches past this machine. A
// scheduler's variables are left out, or mpirun would spread the ranks over its allocation.
std::vector<std::string> command_for_this_machine() {
  std::vector<std::string> words = {"env"};
  for (char** entry = environment_entries(); *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("SLURM_") || variable.starts_with("PMI_") || variable.starts_with("PMIX_"))
      words.insert(words.end(), {"-u", std::string(variable.substr(0, variable.find('=')))});
  }
  words.insert(words.end(),
               {"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                "OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
                fmt::format("OMPI_MCA_oob_tcp_if_include={}", loopback_interface()), "OMPI_MCA_pml=ob1",
                "OMPI_MCA_btl=self,vader", mpi_launcher()});
  return words;
}

// In a session of its own, so that Ctrl-C at the terminal reaches only this process.
pid_t start_mpirun(std::vector<std::string> words, const sigset_t& original_mask, const Relay& out,
                   const Relay& errors) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start a process for mpirun");
  if (child > 0) return child;
  setsid();
  end_with_parent();
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(out.inlet(), STDOUT_FILENO);
  dup2(errors.inlet(), STDERR_FILENO);
  pthread_sigmask(SIG_SETMASK, &original_mask, nullptr);
  execvp(argv[0], argv.data());
  _exit(kCannotExecute);
}

}  // namespace

int launch_ranks(int ranks, const std::vector<std::string>& arguments) {
  // Open MPI and MPICH share these spellings.
  std::vector<std::string> words = command_for_this_machine();
  words.insert(words.end(), {"--bind-to", "none", "-host", fmt::format("localhost:{}", ranks), "-n",
                             std::to_string(ranks), own_path().string()});
  words.insert(words.end(), arguments.begin(), arguments.end());

  sigset_t watched;
  sigset_t original;
  sigemptyset(&watched);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGCHLD, SIGPIPE}) sigaddset(&watched, signal);
  if (!is_ignored(SIGHUP)) sigaddset(&watched, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &watched, &original);
  // Some systems discard a signal that has no handler and no effect, even while it is blocked.
  static_cast<void>(std::signal(SIGCHLD, [](int /*signal*/) {}));
  const Relay out(STDOUT_FILENO);
  const Relay errors(STDERR_FILENO);
  const pid_t mpirun = start_mpirun(std::move(words), original, out, errors);

  int status = 0;
  while (waitpid(mpirun, &status, WNOHANG) == 0) {
    int signal = 0;
    if (sigwait(&watched, &signal) != 0 || signal == SIGCHLD || signal == SIGPIPE) continue;
    const std::vector<pid_t> started = ranks_under(mpirun);
    for (const pid_t rank : started) kill(rank, signal);
    if (started.empty() && signal != SIGUSR1) kill(mpirun, signal);
  }
  if (WIFSIGNALED(status)) return 128 + WTERMSIG(status);
  if (WEXITSTATUS(status) == kCannotExecute) {
    throw InputError(
        "--ranks needs mpirun on the PATH; on Debian and Ubuntu it is in the package openmpi-bin");
  }
  return WEXITSTATUS(status);
}

}  // namespace gptsmith
