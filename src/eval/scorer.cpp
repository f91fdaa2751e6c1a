#include "eval/scorer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/thread_pool.h"

namespace gptsmith {
namespace {

template <typename T>
std::vector<T> downloaded(Backend& backend, const Tensor& tensor) {
  std::vector<T> values(tensor.count());
  backend.download(tensor, values.data());
  return values;
}

std::vector<int32_t> field_of(std::span<const Probe> probes, int32_t Probe::* field) {
  std::vector<int32_t> values;
  for (const Probe& probe : probes) values.push_back(probe.*field);
  return values;
}

// KL(p || q) = sum(p (log p - log q)), from the logits of both.
double divergence_of(std::span<const float> p, std::span<const float> q) {
  const float p_top = *std::max_element(p.begin(), p.end());
  const float q_top = *std::max_element(q.begin(), q.end());
  double p_sum = 0;
  double q_sum = 0;
  double gaps = 0;
  for (size_t w = 0; w < p.size(); ++w) {
    const double weight = std::exp(p[w] - p_top);
    p_sum += weight;
    q_sum += std::exp(q[w] - q_top);
    gaps += weight * ((p[w] - p_top) - (q[w] - q_top));
  }
  return gaps / p_sum + std::log(q_sum / p_sum);
}

}  // namespace

std::vector<Outcome> Scorer::score(const Task& task, Communicator& communicator,
                                   const std::function<void(int64_t)>& on_progress) const {
  std::vector<Outcome> outcomes(task.items() * task.outcomes_per_item());
  Passage batch;
  int64_t items_in_batch = 0;
  const auto flush = [&] {
    if (batch.probes.empty()) return;
    const Buffer hidden = probed_states(model_, batch);
    add_losses(batch.probes, hidden, outcomes);
    if (options_.reference != nullptr) add_divergences(batch, hidden, outcomes);
    batch = {};
    if (on_progress) on_progress(std::exchange(items_in_batch, 0));
  };
  for (int64_t item = communicator.rank(); item < task.items(); item += communicator.ranks()) {
    for (const Passage& passage : task.passages(item)) {
      if (batch.size() + passage.size() > options_.batch_tokens) flush();
      batch.append(passage, item * task.outcomes_per_item());
    }
    ++items_in_batch;
  }
  flush();
  communicator.sum(
      {reinterpret_cast<double*>(outcomes.data()), outcomes.size() * sizeof(Outcome) / sizeof(double)});
  return outcomes;
}

// The arena rounds sizes up, so a batch a little short of the largest may lie differently in it and reach
// further. The pattern repeats every 64 rows.
void Scorer::rehearse() const {
  for (int64_t rows = options_.batch_tokens; rows > std::max<int64_t>(0, options_.batch_tokens - 64);
       --rows) {
    Passage passage{.probes = std::vector<Probe>(rows)};
    for (int64_t left = rows; left > 0; left -= options_.context) {
      passage.add_sequence(std::vector<Token>(std::min(left, options_.context)));
    }
    Outcome unused;
    const Buffer hidden = probed_states(model_, passage);
    add_losses(passage.probes, hidden, {&unused, 1});
    if (options_.reference == nullptr) continue;
    // add_divergences(), without its long sums on the host.
    const Buffer reference_hidden = probed_states(*options_.reference, passage);
    for (const Gpt2* model : {&model_, options_.reference})
      model->logits(hidden.slice_rows(0, std::min(rows, kHeadGranule)));
  }
}

void Scorer::add_losses(std::span<const Probe> probes, const Tensor& hidden,
                        std::span<Outcome> outcomes) const {
  Backend& backend = model_.backend();
  Arena& arena = model_.arena();
  const Buffer targets = upload_indices(backend, arena, field_of(probes, &Probe::target));
  const Buffer losses = arena.take(DType::f32, targets.rows, 1);
  const Buffer predictions = arena.take(DType::i32, targets.rows, 1);
  model_.score({.hidden = hidden.slice_rows(0, targets.rows),
                .targets = targets,
                .losses = losses,
                .predictions = predictions,
                .head_rows = options_.head_rows});
  const auto loss = downloaded<float>(backend, losses);
  const auto predicted = downloaded<Token>(backend, predictions);
  for (size_t i = 0; i < probes.size(); ++i) {
    Outcome& outcome = outcomes[probes[i].outcome];
    outcome.tokens += 1;
    outcome.loss += loss[i];
    outcome.misses += predicted[i] == probes[i].target ? 0 : 1;
  }
}

// The result always has room for a full batch, so that the number of probes does not change where the
// model's activations lie.
Buffer Scorer::probed_states(const Gpt2& model, const Passage& passage) const {
  Backend& backend = model.backend();
  Buffer probed =
      model.arena().take(backend.traits().activations, options_.batch_tokens, model.config().width);
  const Buffer all = model.hidden_states(DeviceBatch(backend, model.arena(), passage.batch));
  const Buffer rows = upload_indices(backend, model.arena(), field_of(passage.probes, &Probe::row));
  backend.run(GatherRows{.input = all, .indices = rows, .out = probed.slice_rows(0, rows.rows)});
  return probed;
}

void Scorer::add_divergences(const Passage& passage, const Tensor& hidden,
                             std::span<Outcome> outcomes) const {
  const Buffer reference_hidden = probed_states(*options_.reference, passage);
  const int64_t vocab = model_.config().vocab;
  ThreadPool pool(options_.threads);
  for (int64_t first = 0; first < std::ssize(passage.probes); first += kHeadGranule) {
    const int64_t rows = std::min(kHeadGranule, std::ssize(passage.probes) - first);
    const auto logits_of = [&](const Gpt2& model, const Tensor& states) {
      return downloaded<float>(model.backend(), model.logits(states.slice_rows(first, rows)));
    };
    const auto ours = logits_of(model_, hidden);
    const auto theirs = logits_of(*options_.reference, reference_hidden);
    std::vector<double> divergences(rows);
    pool.for_each(rows, [&](int64_t row, int /*thread*/) {
      const int64_t offset = row * padded_vocab(vocab);
      divergences[row] =
          divergence_of(std::span(ours).subspan(offset, vocab), std::span(theirs).subspan(offset, vocab));
    });
    for (int64_t row = 0; row < rows; ++row)
      outcomes[passage.probes[first + row].outcome].divergence += divergences[row];
  }
}

}  // namespace gptsmith
