#include "comm/world.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "core/error.h"
#include "platform/machine.h"

namespace gptsmith {

namespace {

// The shell of `srun -n 8 --pty bash` is one of eight tasks, but what is typed there runs alone. It is a job
// of that shell's, on its terminal. A task of a further srun inherits the variables, and has no terminal.
bool was_typed_in_slurm_task() {
  const std::string task = environment("SLURM_TASK_PID");
  if (environment("SLURM_PTY_PORT").empty() || task.empty()) return false;
  return std::ifstream("/dev/tty").is_open() &&
         getpgid(static_cast<pid_t>(std::strtol(task.c_str(), nullptr, 10))) != getpgrp();
}

}  // namespace

bool is_one_of_many() {
  // Open MPI; MPICH and Intel MPI; srun. A batch script's own shell has no step, so it counts as one process.
  const std::string by_open_mpi = environment("OMPI_COMM_WORLD_SIZE");
  if (!by_open_mpi.empty()) return by_open_mpi != "1";
  if (environment("MPI_LOCALNRANKS").empty() && was_typed_in_slurm_task()) return false;
  for (const char* name : {"PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::string size = environment(name); !size.empty()) return size != "1";
  }
  return false;
}

#ifdef GPTSMITH_MPI
bool is_built_with_mpi() { return true; }
#else
bool is_built_with_mpi() { return false; }

std::string mpi_launcher() { return "mpirun"; }

std::unique_ptr<World> join_world(double /*timeout_seconds*/) {
  throw InputError(
      "this build has no MPI, so it cannot train across processes; rebuild with -DGPTSMITH_MPI=ON");
}
#endif

void check_agreement(Communicator& communicator, const std::string& lines) {
  const std::vector<std::string> all = communicator.gather(lines);
  const auto differing =
      std::find_if(all.begin(), all.end(), [&](const std::string& text) { return text != all[0]; });
  if (differing == all.end()) return;
  std::istringstream first(all[0]);
  std::istringstream other(*differing);
  std::string ours;
  std::string theirs;
  while (ours == theirs && (first || other)) {
    if (!std::getline(first, ours)) ours = "nothing more";
    if (!std::getline(other, theirs)) theirs = "nothing more";
  }
  throw InputError(
      "the ranks disagree: rank 0 has [{}] where rank {} has [{}]. Give all the same settings and data, and "
      "name [[kernels]] and [[precision]] if their processors differ",
      ours, differing - all.begin(), theirs);
}

int64_t least_of(Communicator& communicator, int64_t value) {
  for (const std::string& text : communicator.gather(std::to_string(value))) {
    value = std::min<int64_t>(value, std::stoll(text));
  }
  return value;
}

}  // namespace gptsmith
