#include "train/trainer.h"

#include <numeric>

#include "train/sampled_objective.h"

namespace gptsmith {
namespace {

// How many tokens are scored is known only when all ranks have read their windows. So the backward pass
// divides by the number of all tokens, and this factor turns that into the mean over the scored ones.
double mean_correction(const StepConfig& config, int64_t scored_tokens) {
  return static_cast<double>(config.tokens()) / static_cast<double>(scored_tokens);
}

std::optional<Weights> teacher_of(Backend& backend, const StepConfig& config) {
  if (!config.teacher) return std::nullopt;
  return std::optional<Weights>(std::in_place, backend, *config.teacher, config.teacher_type);
}

std::unique_ptr<const Objective> objective_of(const StepConfig& config, const std::optional<Weights>& teacher,
                                              std::span<const int64_t> token_counts) {
  if (config.dpo_beta) return std::make_unique<PreferenceObjective>(*config.dpo_beta);
  if (teacher) return std::make_unique<DistillationObjective>(*teacher);
  if (!config.update.sampled_softmax) return std::make_unique<NextTokenObjective>();
  std::vector<int64_t> counts(token_counts.begin(), token_counts.end());
  counts.resize(config.model.vocab);
  return std::make_unique<SampledObjective>(
      TokenSampler(counts, *config.update.sampled_softmax, config.seed));
}

// `sums` has each lane's in turn. Like the gradient, they are added in lane order.
std::vector<std::pair<std::string, double>> mean_figures(const std::vector<std::string>& names,
                                                         std::span<const double> sums, double terms) {
  std::vector<std::pair<std::string, double>> means;
  for (size_t figure = 0; figure < names.size(); ++figure) {
    double total = 0;
    for (size_t at = figure; at < sums.size(); at += names.size()) total += sums[at];
    means.emplace_back(names[figure], total / terms);
  }
  return means;
}

}  // namespace

Trainer::Trainer(Backend& backend, const Cluster& cluster, const StepConfig& config,
                 std::span<const int64_t> token_counts)
    : backend_(backend),
      cluster_(cluster),
      config_(config),
      teacher_(teacher_of(backend, config)),
      objective_(objective_of(config, teacher_, token_counts)),
      weights_(backend, config.model, config.frozen_type),
      gradients_(backend, cluster, weights_.table(), config.lanes),
      optimizer_(backend, cluster, weights_.table(), gradients_.shard(), config.update),
      replica_check_(backend, cluster.communicator, weights_.master()),
      losses_(backend, DType::f32, gradients_.rounds() * config.most_lane_windows() * config.context) {
  if (config.update.average_decay) average_.emplace(backend, weights_, *config.update.average_decay);
}

int64_t Trainer::weights_bytes() const {
  return weights_.bytes() + (average_ ? weights_.trained_bytes() : 0) + (teacher_ ? teacher_->bytes() : 0) +
         replica_check_.bytes();
}

StepStats Trainer::compute(Arena& arena, const MemoryLayout& layout, int64_t step,
                           const WindowReader& reader) {
  replica_check_.before_step();
  std::optional<PackedWeights> for_this_step;
  std::optional<PackedWeights>& packed = config_.model.is_frozen ? packed_base_ : for_this_step;
  if (!packed) packed = pack_weights(arena, layout);
  const std::vector<std::string> names = figure_names();
  std::vector<double> figures(config_.lanes * names.size());
  std::vector<double> expert_load(config_.model.experts ? config_.model.layers * config_.model.experts->count
                                                        : 0);
  double scored_tokens = 0;
  for (int64_t round = 0; round < gradients_.rounds(); ++round) {
    if (const auto lane = gradients_.lane_of(round, cluster_.rank())) {
      const MicroBatch first{.step = step,
                             .round = round,
                             .packed = &*packed,
                             .figures = std::span(figures).subspan(*lane * names.size(), names.size()),
                             .expert_load = expert_load};
      scored_tokens += static_cast<double>(run_lane(arena, layout, first, *lane, reader));
    } else {
      for (auto group = std::ssize(weights_.table().groups()); group-- > 0;) gradients_.reduce(round, group);
    }
    gradients_.finish_reducing();
  }
  gradients_.start_summary();

  const GradientSummary summary = gradients_.collect_summary();
  cluster_.communicator.sum({&scored_tokens, 1});
  if (scored_tokens == 0) return {};
  const auto scored = static_cast<int64_t>(scored_tokens);
  if (!figures.empty()) cluster_.communicator.sum(figures);
  if (!expert_load.empty()) cluster_.communicator.sum(expert_load);
  const auto [total, in_probe] = total_losses();
  return {.loss = total / scored_tokens,
          .norm = summary.norm * mean_correction(config_, scored),
          .scored_tokens = scored,
          .checksum = summary.checksum,
          .probe_sum = in_probe,
          .figures = mean_figures(names, figures, scored_tokens),
          .expert_load = std::move(expert_load)};
}

std::vector<std::string> Trainer::figure_names() const {
  std::vector<std::string> names = objective_->figure_names();
  if (config_.model.experts) names.emplace_back("balance_loss");
  return names;
}

PackedWeights Trainer::pack_weights(Arena& arena, const MemoryLayout& layout) const {
  if (!layout.packs_weights) return {};
  return {backend_,
          arena,
          weights_.table(),
          model(arena).context().weights,
          config_.int8_forward,
          !config_.update.sampled_softmax};
}

// Gradient accumulation. Returns the number of the objective's terms.
int64_t Trainer::run_lane(Arena& arena, const MemoryLayout& layout, MicroBatch place, int64_t lane,
                          const WindowReader& reader) {
  const int64_t lane_windows = config_.lane_windows(lane);
  int64_t scored_tokens = 0;
  for (; place.lane_window < lane_windows; place.lane_window += layout.micro_batch) {
    const int64_t windows = std::min(layout.micro_batch, lane_windows - place.lane_window);
    place.first_window = config_.first_window(lane) + place.lane_window;
    place.ends_lane = place.lane_window + windows == lane_windows;
    Batch batch = Batch::blank(windows, config_.context);
    for (int64_t window = 0; window < windows; ++window) reader(place.first_window + window, batch, window);
    batch.find_sequences();
    run_micro_batch(arena, layout, batch, place);
    scored_tokens += objective_->terms_in(batch);
  }
  return scored_tokens;
}

void Trainer::run_micro_batch(Arena& arena, const MemoryLayout& layout, const Batch& batch,
                              const MicroBatch& place) {
  const Model bound = model(arena);
  const Transformer& transformer = bound.transformer();
  const DeviceBatch on_device(backend_, arena, batch);
  std::optional<BalanceLoss> balance;
  if (config_.model.experts)
    balance.emplace(config_.model, batch.sequences, objective_->terms_by_sequence(batch));
  Pass pass(bound.context(), on_device,
            {.dropout = dropout_at(place),
             .gradients = &gradients_.lane(),
             .write = place.lane_window == 0 ? Write::overwrite : Write::accumulate,
             .int8_forward = config_.int8_forward,
             .packed = place.packed,
             .balance = balance ? &*balance : nullptr});
  Tape tape(transformer.blocks(), layout.recompute);
  const float scale = 1 / static_cast<float>(config_.tokens());

  Buffer hidden = transformer.forward(pass, tape);
  Buffer d_hidden = objective_->differentiate(
      pass,
      {.head = transformer.head(),
       .hidden = hidden,
       .losses = losses_at(place.round, place.lane_window, batch.size()),
       .scale = scale,
       .chunk_rows = layout.head_rows,
       .batch = &batch,
       .figures = place.figures.first(std::min(place.figures.size(), objective_->figure_names().size())),
       .step = place.step});
  hidden.reset();
  if (balance) balance->prepare_backward(backend_, arena, on_device.rows, scale);
  transformer.backward(pass, tape, std::move(d_hidden), [&](int64_t group) {
    if (place.ends_lane) gradients_.reduce(place.round, group);
  });
  if (!balance || place.figures.empty()) return;
  place.figures.back() += balance->total(backend_);
  std::ranges::transform(place.expert_load, balance->load(), place.expert_load.begin(), std::plus());
}

// The ranks share the windows out, and each window's sum comes from one rank.
ProbeLoss Trainer::probe(Arena& arena, int64_t step, const WindowReader& reader) {
  std::vector<double> sums(config_.probe_windows() + 1);  // The last counts the scored tokens.
  std::vector<float> losses(config_.context);
  for (int64_t window = cluster_.rank(); window < config_.probe_windows(); window += cluster_.ranks()) {
    Batch batch = Batch::blank(1, config_.context);
    reader(window, batch, 0);
    batch.find_sequences();
    run_probe_window(arena, batch, {.step = step, .first_window = window});
    backend_.download(losses_at(0, 0, batch.size()), losses.data());
    sums[window] = std::accumulate(losses.begin(), losses.end(), 0.0);
    sums.back() += static_cast<double>(objective_->terms_in(batch));
  }
  cluster_.communicator.sum(sums);
  return {std::accumulate(sums.begin(), sums.end() - 1, 0.0), static_cast<int64_t>(sums.back())};
}

void Trainer::run_probe_window(Arena& arena, const Batch& batch, const MicroBatch& place) {
  const Model bound = model(arena);
  const DeviceBatch on_device(backend_, arena, batch);
  Pass pass(bound.context(), on_device, {.dropout = dropout_at(place)});
  Tape tape(bound.transformer().blocks());
  const Buffer hidden = bound.transformer().forward(pass, tape);
  objective_->measure(pass, {.head = bound.transformer().head(),
                             .hidden = hidden,
                             .losses = losses_at(0, 0, batch.size()),
                             .chunk_rows = kHeadGranule,
                             .batch = &batch,
                             .step = place.step});
}

DropoutMasks Trainer::dropout_at(const MicroBatch& place) const {
  return {.rate = static_cast<float>(config_.update.dropout),
          .stream = RandomStream(config_.seed, Purpose::dropout).fork(place.step),
          .first_token = place.first_window * config_.context};
}

Tensor Trainer::losses_at(int64_t round, int64_t lane_window, int64_t tokens) const {
  return losses_.view((round * config_.most_lane_windows() + lane_window) * config_.context, tokens, 1);
}

// Like the gradient, they are summed within each lane and then in lane order.
std::pair<double, double> Trainer::total_losses() {
  std::vector<double> lane_sums(2 * config_.lanes);
  for (int64_t round = 0; round < gradients_.rounds(); ++round) {
    const auto lane = gradients_.lane_of(round, cluster_.rank());
    if (!lane) continue;
    const int64_t windows = config_.lane_windows(*lane);
    std::vector<float> losses(windows * config_.context);
    backend_.download(losses_at(round, 0, std::ssize(losses)), losses.data());
    const int64_t probed =
        std::clamp<int64_t>(config_.probe_windows() - config_.first_window(*lane), 0, windows);
    lane_sums[*lane] = std::accumulate(losses.begin(), losses.end(), 0.0);
    lane_sums[config_.lanes + *lane] =
        std::accumulate(losses.begin(), losses.begin() + probed * config_.context, 0.0);
  }
  cluster_.communicator.sum(lane_sums);
  const auto middle = lane_sums.begin() + config_.lanes;
  return {std::accumulate(lane_sums.begin(), middle, 0.0), std::accumulate(middle, lane_sums.end(), 0.0)};
}

void Trainer::apply(const StepStats& stats, int64_t step, double rate) {
  if (stats.scored_tokens == 0) return;
  const double limit = config_.update.clip;
  const double clipping = limit > 0 ? std::min(1.0, limit / (stats.norm + 1e-6)) : 1;  // As PyTorch has it.
  optimizer_.apply(weights_, {.gradients = gradients_.total(),
                              .spare = gradients_.spare(),
                              .gradient_scale = clipping * mean_correction(config_, stats.scored_tokens),
                              .rate = rate,
                              .rounding = RandomStream(config_.seed, Purpose::rounding).fork(step),
                              .expert_load = stats.expert_load});
  if (cluster_.ranks() > 1) share_weights();
  if (average_) average_->update(weights_, optimizer_.updates());
}

// An all-gather: each rank has updated its own ranges, and needs everyone else's.
void Trainer::share_weights() {
  for (const ParameterGroup& group : weights_.table().groups()) {
    const Range mine = range_of(group, cluster_.rank(), cluster_.ranks());
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int peer = 0; peer < cluster_.ranks(); ++peer) {
      if (peer == cluster_.rank()) continue;
      const Range theirs = range_of(group, peer, cluster_.ranks());
      if (mine.length > 0) sends.push_back({peer, mine.in(weights_.master())});
      if (theirs.length > 0) receives.push_back({peer, theirs.in(weights_.master())});
    }
    cluster_.transport.start(sends, receives);
    cluster_.transport.wait();
  }
  weights_.refresh_low_precision(backend_);
}

}  // namespace gptsmith
