// A GPU emulated on the host, for tests. The back end's own kernels and host code are linked to it in place
// of NVIDIA's libraries. It is stricter than hardware:
//
// - Blocks, warps and their lanes run in shuffled order, and each warp as far ahead as its barriers allow.
// - Fresh device memory and shared memory hold NaN, and there are guard bytes around both.
// - Host code that touches device memory crashes.
// - A barrier or shuffle that not all threads reach, a misaligned access and an impossible launch are faults.
// - Streams run as late as they may, so a missing wait reads stale memory.
// - The stand-ins for cuBLASLt, cuDNN and NCCL refuse what NVIDIA's documents forbid.
//
// A fault is returned as an error status whose text names it. The emulator cannot show speed, the ordering of
// memory between blocks, or what the real libraries accept.
#pragma once

#include <set>
#include <string>

#include "core/integers.h"

namespace gptsmith::emulator {

// The emulated computer. The C interfaces carry no context, so there is one for the whole process.
struct Machine {
  int driver_version = 13000;  // 0 for none.
  int gpus = 2;
  std::string card = "Emulated GPU";
  int capability = 80;
  int64_t memory_bytes = kGiB;
  uint64_t order_seed = 0;

  std::set<std::string> missing_libraries;  // Such as "libcudnn".
  bool cublas_has_no_algorithm = false;
  bool cublas_miscomputes = false;
  bool cublas_swaps_leading_dimensions = false;  // As if the caller gave the other extent.
  bool cudnn_miscomputes = false;
  bool nccl_never_joins = false;
  int64_t cudnn_longest_sequence = 1 << 20;

  // Counts, so that a test can tell which path did the work.
  int64_t cublas_products = 0;
  int64_t cudnn_runs = 0;
  int64_t nccl_aborts = 0;
  int64_t stream_waits = 0;
  int64_t allocations = 0;
};

// Change it only while no other thread uses the emulator.
Machine& machine();

}  // namespace gptsmith::emulator
