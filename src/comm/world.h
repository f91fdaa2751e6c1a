// The processes of a run that a launcher (mpirun, srun) started.
#pragma once

#include <memory>

#include "ops/collectives.h"

namespace gptsmith {

// Its transport moves tensors in host memory. A call that waits longer than the time-out throws Error.
// Destroying it is a collective too, so after a failure call abort() instead.
class World : public Communicator, public Transport {
 public:
  virtual int host_rank() const = 0;
  virtual int ranks_on_host() const = 0;
  // How many ranks, this one included, may run on the cores that this one may.
  virtual int core_sharers() const = 0;

  virtual void set_timeout(double seconds) = 0;

  // Ends every rank, this one included.
  virtual void abort(int status) = 0;
};

bool is_built_with_mpi();

// The mpirun that was installed with the MPI library in use, or else the one on the PATH.
std::string mpi_launcher();

// Whether a launcher started this process as one of several.
bool is_one_of_many();

// Only if so, and once in a process. Throws InputError in a build without MPI.
std::unique_ptr<World> join_world(double timeout_seconds);

// Every rank gives lines that describe its run. Throws InputError on all of them if any differ, naming the
// first rank and line that differ from rank 0's.
void check_agreement(Communicator& communicator, const std::string& lines);

// The least of every rank's value.
int64_t least_of(Communicator& communicator, int64_t value);

}  // namespace gptsmith
