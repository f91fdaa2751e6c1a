#pragma once

#include <string>
#include <vector>

namespace gptsmith {

// Runs this program with these arguments as `ranks` local processes under mpirun, and returns their exit
// status. SIGINT, SIGTERM and SIGUSR1 go to the ranks themselves, since mpirun would kill them before they
// could save. Their output passes through this process, so a reader that goes away stops none of them.
int launch_ranks(int ranks, const std::vector<std::string>& arguments);

}  // namespace gptsmith
