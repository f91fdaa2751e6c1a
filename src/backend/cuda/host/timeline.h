#pragma once

#include <map>
#include <vector>

#include "backend/cuda/host/resources.h"

namespace gptsmith::cuda {

// Times each kernel between two events, so that the host never waits and the step runs as it would untimed.
class Timeline {
 public:
  explicit Timeline(cudaStream_t stream) : stream_(stream) {}

  void time(std::string label, double flops, const std::function<void()>& queue_work);
  // Call when the stream is idle.
  void collect();
  // A line for each label, the costliest first. Medians keep the first calls' start-up out of it.
  std::string table() const;

 private:
  struct Entry {
    double flops = 0;
    std::vector<double> seconds;
  };
  struct Interval {
    Entry* entry = nullptr;
    Event start{true};
    Event end{true};
  };

  cudaStream_t stream_;
  std::map<std::string, Entry> entries_;
  std::vector<Interval> intervals_;  // Reused after each collect().
  size_t pending_ = 0;
};

}  // namespace gptsmith::cuda
