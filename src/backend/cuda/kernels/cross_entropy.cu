// Softmax cross-entropy, whole or sampled, and the divergence from a teacher, with a block for each row of
// logits.
#include "backend/cuda/kernels/common.cuh"

namespace gptsmith::cuda::kernels {
namespace {

constexpr int kEntropyThreads = 1024;
constexpr int kEntropyGroup = 2;   // Packs that a thread has in flight.
constexpr float kLowest = -3e38F;  // Finite, so that the difference of two of them is not NaN.

// Calls visit(first token, pack) for each of a thread's packs. The padding reads as kLowest.
template <typename T, typename Visit>
__device__ void for_own_logits(const T* logits, int vocab, int padded, const Visit& visit) {
  const int stride = block_threads() * kPack;
  for (int group = thread_index() * kPack; group < padded; group += kEntropyGroup * stride) {
    Pack<T> packs[kEntropyGroup];
    repeat<kEntropyGroup>(
        [&](int k) { packs[k] = load(logits + group + k * stride, vocab - group - k * stride); });
    repeat<kEntropyGroup>([&](int k) {
      const int first = group + k * stride;
      if (first >= padded) return;
      if (first + kPack > vocab)
        packs[k] = make_pack<T>([&](int i) { return first + i < vocab ? packs[k][i] : kLowest; });
      visit(first, packs[k]);
    });
  }
}

struct Least {
  __device__ int operator()(int a, int b) const { return a < b ? a : b; }
};

// What turns a row's logits into probabilities: exp(logit - highest) / total.
struct Softmax {
  struct Shared {
    BlockExchange<1> highest;
    BlockExchange<1> total;
  };

  float highest;
  float total;

  // It keeps a running maximum, so it takes one pass. Later ones find the row in the L2 cache.
  template <typename T>
  __device__ Softmax(const T* logits, int vocab, int padded, Shared& shared) {
    float own_highest = kLowest;
    float own_total = 0;
    for_own_logits(logits, vocab, padded, [&](int /*first*/, const Pack<T>& pack) {
      const float earlier = own_highest;
      repeat<kPack>([&](int i) { own_highest = fmaxf(own_highest, pack[i]); });
      own_total *= fast_exp2((earlier - own_highest) * kLog2E);
      repeat<kPack>([&](int i) { own_total += fast_exp2((pack[i] - own_highest) * kLog2E); });
    });
    highest = shared.highest.reduce(own_highest, Max{});
    total = shared.total.reduce(own_total * fast_exp2((own_highest - highest) * kLog2E), Sum{});
  }

  __device__ float probability(float logit) const { return fast_exp2((logit - highest) * kLog2E) / total; }
};

struct EntropyShared {
  Softmax::Shared own;
  Softmax::Shared teachers;
  BlockExchange<1, int> best_token;
  BlockExchange<1> gap;
};

// With p the teacher's softmax and q the model's:  loss = sum(p (log p - log q))      d_logits = scale (q -
// p)
template <typename T>
__global__ void __launch_bounds__(kEntropyThreads) divergence_kernel(CrossEntropy op) {
  auto& shared = shared_memory<EntropyShared>();
  const int64_t row = block_index();
  T* logits = row_of<T>(op.logits, row);
  const T* teacher_logits = row_of<T>(op.teacher_logits, row);
  const auto vocab = static_cast<int>(op.vocab);
  const auto padded = static_cast<int>(op.logits.columns);
  const bool is_scored = values_of<int32_t>(op.targets)[row] != kIgnoredTarget;
  const Softmax own(logits, vocab, padded, shared.own);
  const Softmax teachers(teacher_logits, vocab, padded, shared.teachers);

  float gap = 0;
  for_own_logits(logits, vocab, padded, [&](int first, const Pack<T>& pack) {
    const Pack<T> taught = load(teacher_logits + first, vocab - first);
    float gradient[kPack] = {};
    repeat<kPack>([&](int i) {
      if (first + i >= vocab || !is_scored) return;
      const float p = teachers.probability(taught[i]);
      gap += p * ((taught[i] - teachers.highest) - (pack[i] - own.highest));
      gradient[i] = op.scale * (own.probability(pack[i]) - p);
    });
    if (op.to_gradient) store(logits + first, kPack, make_pack<T>([&](int i) { return gradient[i]; }));
  });
  gap = shared.gap.reduce(gap, Sum{});
  if (thread_index() == 0)
    values_of<float>(op.losses)[row] = is_scored ? gap + logf(own.total / teachers.total) : 0;
}

// loss = log(sum(exp(logits))) - logits[target]      d_logits = scale (softmax(logits) - one_hot(target))
template <typename T>
__global__ void __launch_bounds__(kEntropyThreads) cross_entropy_kernel(CrossEntropy op) {
  auto& shared = shared_memory<EntropyShared>();
  const int64_t row = block_index();
  T* logits = row_of<T>(op.logits, row);
  const auto vocab = static_cast<int>(op.vocab);
  const auto padded = static_cast<int>(op.logits.columns);
  const int target = values_of<int32_t>(op.targets)[row];
  const bool is_scored = target != kIgnoredTarget;
  const float target_logit = is_scored ? widen(logits[target]) : 0;

  const Softmax softmax(logits, vocab, padded, shared.own);
  const float highest = softmax.highest;
  const float total = softmax.total;
  if (thread_index() == 0)
    values_of<float>(op.losses)[row] = is_scored ? logf(total) + (highest - target_logit) : 0;

  if (is_present(op.predictions)) {
    int best = vocab - 1;
    for_own_logits(logits, vocab, padded, [&](int first, const Pack<T>& pack) {
      repeat<kPack>([&](int i) { best = pack[i] == highest ? Least{}(best, first + i) : best; });
    });
    best = shared.best_token.reduce(best, Least{});
    if (thread_index() == 0) values_of<int32_t>(op.predictions)[row] = best;
  }

  if (!op.to_gradient) return;
  const float scale =
      is_scored ? op.scale * (is_present(op.weights) ? values_of<float>(op.weights)[row] : 1) : 0;
  const float share = scale / total;
  for_own_logits(logits, vocab, padded, [&](int first, const Pack<T>& pack) {
    float gradient[kPack];
    repeat<kPack>([&](int i) { gradient[i] = share * fast_exp2((pack[i] - highest) * kLog2E); });
    if (target >= first && target < first + kPack) {
      repeat<kPack>([&](int i) { gradient[i] -= first + i == target ? scale : 0; });
    }
    store(logits + first, kPack, make_pack<T>([&](int i) { return gradient[i]; }));
  });
}

// As SampledSoftmax defines it. A row is short, so each of the three passes finds it in the cache.
template <typename T>
__global__ void __launch_bounds__(kEntropyThreads) sampled_entropy_kernel(CrossEntropy op) {
  auto& shared = shared_memory<EntropyShared>();
  const int64_t row = block_index();
  T* logits = row_of<T>(op.logits, row);
  const auto vocab = static_cast<int>(op.vocab);
  const int target = values_of<int32_t>(op.targets)[row];
  const float target_logit = values_of<float>(op.sample.target_logits)[row];
  const auto for_own_rivals = [&](const auto& visit) {
    for_own_logits(logits, vocab, static_cast<int>(op.logits.columns), [&](int first, const Pack<T>& pack) {
      const Pack<float> log_weights = load(values_of<float>(op.sample.log_weights) + first, vocab - first);
      visit(first, make_pack<float>(
                       [&](int i) { return first + i == target ? kLowest : pack[i] + log_weights[i]; }));
    });
  };

  float highest = target_logit;
  for_own_rivals([&](int /*first*/, const Pack<float>& rivals) {
    repeat<kPack>([&](int i) { highest = fmaxf(highest, rivals[i]); });
  });
  highest = shared.own.highest.reduce(highest, Max{});
  const auto power = [&](float logit) { return fast_exp2((logit - highest) * kLog2E); };
  float others = 0;
  for_own_rivals([&](int /*first*/, const Pack<float>& rivals) {
    repeat<kPack>([&](int i) { others += power(rivals[i]); });
  });
  others = shared.own.total.reduce(others, Sum{});
  const float total = others + power(target_logit);
  const bool is_scored = target != kIgnoredTarget;
  if (thread_index() == 0)
    values_of<float>(op.losses)[row] = is_scored ? logf(total) + (highest - target_logit) : 0;

  if (!op.to_gradient) return;
  const float share = is_scored ? op.scale / total : 0;
  if (thread_index() == 0) values_of<float>(op.sample.d_target_logits)[row] = -share * others;
  for_own_rivals([&](int first, const Pack<float>& rivals) {
    store(logits + first, kPack, make_pack<T>([&](int i) { return share * power(rivals[i]); }));
  });
}

}  // namespace

void run(const CrossEntropy& op, const Queue& queue) {
  const int64_t wanted = round_up(divide_up(op.logits.columns, int64_t{kPack} * kEntropyGroup), kWarp);
  const Grid grid{op.logits.rows, std::min<int64_t>(wanted, kEntropyThreads), sizeof(EntropyShared)};
  with_type(op.logits.dtype, [&]<typename T>(T) {
    if (op.sample.log_weights) return launch(sampled_entropy_kernel<T>, grid, queue, op);
    launch(op.teacher_logits ? divergence_kernel<T> : cross_entropy_kernel<T>, grid, queue, op);
  });
}

}  // namespace gptsmith::cuda::kernels
