#include "train/trainer.h"

#include <numeric>

namespace gptsmith {
namespace {

// How many tokens are scored is known only when all ranks have read their rows. So the backward pass divides
// by the number of all tokens, and this factor turns that into the mean over the scored ones.
double mean_correction(const StepShape& shape, int64_t scored_tokens) {
  return static_cast<double>(shape.tokens()) / static_cast<double>(scored_tokens);
}

}  // namespace

Trainer::Trainer(Backend& backend, const Cluster& cluster, const StepShape& shape)
    : backend_(backend),
      cluster_(cluster),
      shape_(shape),
      weights_(backend, shape.model),
      gradients_(backend, cluster, weights_.table(), shape.lanes),
      optimizer_(backend, cluster, weights_.table(), gradients_.share(), shape.optimizer),
      replica_check_(backend, cluster.communicator, weights_.master()),
      losses_(backend, DType::f32, gradients_.rounds() * shape.most_lane_rows() * shape.window) {
  if (shape.average_decay) average_.emplace(backend, shape.model, *shape.average_decay);
}

StepGradient Trainer::compute(Arena& arena, const StepLayout& layout, int64_t step, const RowReader& reader) {
  replica_check_.before_step();
  double scored_tokens = 0;
  for (int64_t round = 0; round < gradients_.rounds(); ++round) {
    if (const auto lane = gradients_.lane_of(round, cluster_.rank())) {
      scored_tokens +=
          static_cast<double>(run_lane(arena, layout, {.step = step, .round = round}, *lane, reader));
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
  return {.loss = total_loss() / scored_tokens,
          .norm = summary.norm * mean_correction(shape_, scored),
          .scored_tokens = scored,
          .checksum = summary.checksum};
}

// Gradient accumulation. Returns the number of scored tokens.
int64_t Trainer::run_lane(Arena& arena, const StepLayout& layout, MicroBatch place, int64_t lane,
                          const RowReader& reader) {
  const int64_t lane_rows = shape_.first_row(lane + 1) - shape_.first_row(lane);
  int64_t scored_tokens = 0;
  for (; place.lane_row < lane_rows; place.lane_row += layout.micro_batch) {
    const int64_t rows = std::min(layout.micro_batch, lane_rows - place.lane_row);
    place.first_row = shape_.first_row(lane) + place.lane_row;
    place.ends_lane = place.lane_row + rows == lane_rows;
    Batch batch = Batch::blank(rows, shape_.window);
    for (int64_t row = 0; row < rows; ++row) reader(place.first_row + row, batch, row);
    batch.find_sequences();
    run_micro_batch(arena, layout, batch, place);
    scored_tokens += batch.scored_tokens();
  }
  return scored_tokens;
}

void Trainer::run_micro_batch(Arena& arena, const StepLayout& layout, const Batch& batch,
                              const MicroBatch& place) {
  model(arena).train({.batch = batch,
                      .gradients = gradients_.lane(),
                      .write = place.lane_row == 0 ? Write::overwrite : Write::accumulate,
                      .loss_scale = 1 / static_cast<float>(shape_.tokens()),
                      .losses = losses_at(place.round, place.lane_row, batch.size()),
                      .recompute = layout.recompute,
                      .head_rows = layout.head_rows,
                      .dropout = {.rate = static_cast<float>(shape_.dropout),
                                  .stream = RandomStream(shape_.seed, Purpose::dropout).fork(place.step),
                                  .first_token = place.first_row * shape_.window},
                      .on_group_done = [&](int64_t group) {
                        if (place.ends_lane) gradients_.reduce(place.round, group);
                      }});
}

Tensor Trainer::losses_at(int64_t round, int64_t lane_row, int64_t tokens) const {
  return losses_.view((round * shape_.most_lane_rows() + lane_row) * shape_.window, tokens, 1);
}

// Like the gradient, it is summed within each lane and then in lane order.
double Trainer::total_loss() {
  std::vector<double> lane_sums(shape_.lanes);
  for (int64_t round = 0; round < gradients_.rounds(); ++round) {
    const auto lane = gradients_.lane_of(round, cluster_.rank());
    if (!lane) continue;
    std::vector<float> losses((shape_.first_row(*lane + 1) - shape_.first_row(*lane)) * shape_.window);
    backend_.download(losses_at(round, 0, std::ssize(losses)), losses.data());
    lane_sums[*lane] = std::accumulate(losses.begin(), losses.end(), 0.0);
  }
  cluster_.communicator.sum(lane_sums);
  return std::accumulate(lane_sums.begin(), lane_sums.end(), 0.0);
}

void Trainer::apply(const StepGradient& gradient, int64_t step, double rate) {
  if (gradient.scored_tokens == 0) return;
  const double limit = shape_.optimizer.clip;
  const double clipping =
      limit > 0 ? std::min(1.0, limit / (gradient.norm + 1e-6)) : 1;  // As PyTorch has it.
  optimizer_.apply(weights_, {.gradients = gradients_.total(),
                              .spare = gradients_.spare(),
                              .gradient_scale = clipping * mean_correction(shape_, gradient.scored_tokens),
                              .rate = rate,
                              .rounding = RandomStream(shape_.seed, Purpose::rounding).fork(step)});
  if (cluster_.ranks() > 1) share_weights();
  if (average_) average_->update(weights_, optimizer_.updates());
}

// An all-gather: each rank has updated its own pieces, and needs everyone else's.
void Trainer::share_weights() {
  for (const ParameterGroup& group : weights_.table().groups()) {
    const Piece mine = piece_of(group, cluster_.rank(), cluster_.ranks());
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int peer = 0; peer < cluster_.ranks(); ++peer) {
      if (peer == cluster_.rank()) continue;
      const Piece theirs = piece_of(group, peer, cluster_.ranks());
      if (mine.length > 0) sends.push_back({peer, mine.in(weights_.master())});
      if (theirs.length > 0) receives.push_back({peer, theirs.in(weights_.master())});
    }
    cluster_.transport.start(sends, receives);
    cluster_.transport.wait();
  }
  weights_.refresh_narrow(backend_);
}

}  // namespace gptsmith
