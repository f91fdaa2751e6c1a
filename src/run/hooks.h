// What watches a run between its steps: validation, evaluation tasks and samples. Hooks only read the
// weights, so they change no bit of the run, and they work in the memory that the steps leave idle. One that
// fails warns, and the run goes on.
#pragma once

#include <memory>
#include <vector>

#include "plan/estimator.h"
#include "run/best_loss.h"
#include "run/eval_tasks.h"
#include "run/metrics.h"
#include "run/resolve.h"

namespace gptsmith {

struct HookContext {
  int64_t step = 0;
  const Trainer& trainer;
  Arena& arena;
  Communicator& communicator;
  Metrics& metrics;
  BestLoss& best_loss;
  const Interrupts& interrupts;              // A request to stop breaks a hook off.
  std::span<const double> reference_losses;  // On the validation pairs, in a run of preferences.
};

// Every rank makes the same calls in the same order.
class Hook {
 public:
  virtual ~Hook() = default;

  // The least working memory that it can do with. It needs no data, so a plan can include it.
  virtual Footprint footprint(const Traits& traits) const = 0;

  // Reads and checks what it needs, so that a fault shows before the run starts. Throws InputError.
  virtual void open(const Mixture& data, const Traits& traits, const MemoryPlan& plan) = 0;

  // Step 0 is asked about only for pretrained weights.
  virtual bool is_due(int64_t step, bool is_last) const = 0;
  virtual void run(const HookContext& context) = 0;
};

// Those that the config switches on. It and the tokenizer, which may be null, must outlive them.
std::vector<std::unique_ptr<Hook>> hooks_of(const RunConfig& config, const Tokenizer* tokenizer,
                                            std::vector<NamedTask> tasks = {});

}  // namespace gptsmith
