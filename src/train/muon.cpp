#include "train/muon.h"

#include <cmath>
#include <functional>

namespace gptsmith {
namespace {

// A round maps each singular value s to a s + b s^3 + c s^5. These coefficients, Keller Jordan's, trade
// convergence for a steep start: five rounds take all from 0.002 to 1 into about [0.7, 1.2].
constexpr int kRounds = 5;
constexpr float kA = 3.4445F;
constexpr float kB = -4.7750F;
constexpr float kC = 2.0315F;

std::vector<std::vector<ParameterInfo>> matrices_by_group(const ParameterTable& table) {
  std::vector<std::vector<ParameterInfo>> groups;
  for (const ParameterInfo& parameter : table.entries()) {
    if (!Muon::updates(parameter)) continue;
    if (groups.empty() || groups.back().back().group != parameter.group) groups.emplace_back();
    groups.back().push_back(parameter);
  }
  return groups;
}

// However far its momentum has faded, orthogonalising would make a whole step of it, again and again.
bool is_idle_expert(const ParameterInfo& matrix, const ModelConfig& model, const Update& update) {
  return matrix.expert && !update.expert_load.empty() &&
         update.expert_load[matrix.layer.value() * model.experts.value().count + *matrix.expert] == 0;
}

int64_t gram_count(const ParameterInfo& matrix) {
  const int64_t side = std::min(matrix.rows, matrix.columns);
  return side * side;
}

// The largest count of any of Muon's matrices, rounded so that what follows it is aligned.
template <typename Count>
int64_t room_for(const ParameterTable& table, Count count) {
  int64_t most = 0;
  for (const ParameterInfo& parameter : table.entries()) {
    if (Muon::updates(parameter)) most = std::max(most, std::invoke(count, parameter));
  }
  return round_up(most, 128);
}

}  // namespace

Muon::Muon(Backend& backend, const Cluster& cluster, const ParameterTable& table, RuleParts parts,
           const UpdateSettings& settings)
    : backend_(backend),
      cluster_(cluster),
      table_(table),
      blocks_(matrices_by_group(table)),
      parts_(std::move(parts)),
      settings_(settings),
      matrix_room_(room_for(table, &ParameterInfo::count)),
      gram_room_(room_for(table, gram_count)),
      momentum_(backend, DType::f32, parts_.size),
      scratch_(backend, backend.traits().activations, 2 * (gram_room_ + matrix_room_)) {}

void Muon::apply(const Weights& weights, const Update& update) {
  for (const RulePart& part : parts_.list) find_direction(update, part);

  for (int64_t first = 0; first < std::ssize(blocks_); first += cluster_.ranks()) {
    swap(update.spare, first, Way::to_blocks);
    if (const int64_t block = first + cluster_.rank(); block < std::ssize(blocks_)) {
      for (const ParameterInfo& matrix : blocks_[block]) {
        if (is_idle_expert(matrix, table_.config(), update)) {
          backend_.run(Zero{.target = matrix.in(update.spare)});
        } else {
          orthogonalize(matrix.in(update.spare));
        }
      }
    }
    swap(update.spare, first, Way::to_shards);
  }

  for (const RulePart& part : parts_.list) {
    const Tensor target = part.range.in(weights.master());
    backend_.run(Blend{.source = part.range.in(update.spare),
                       .weight = static_cast<float>(-update.rate),
                       .keep = static_cast<float>(1 - update.rate * settings_.weight_decay),
                       .target = target});
    if (weights.low_precision())
      backend_.run(Copy{.source = target, .target = part.range.in(weights.low_precision())});
  }
}

// m = beta m + (1 - beta) g, and the direction is beta m + (1 - beta) g with that new m.
void Muon::find_direction(const Update& update, const RulePart& part) {
  const Tensor gradients = part.range.in_shard(update.gradients);
  const Tensor momentum = part.in_state(momentum_);
  const Tensor direction = part.range.in(update.spare);
  const auto old = static_cast<float>(settings_.muon_momentum);
  const auto fresh = static_cast<float>((1 - settings_.muon_momentum) * update.gradient_scale);
  backend_.run(Blend{.source = gradients, .weight = fresh, .keep = old, .target = momentum});
  if (direction.data != gradients.data) backend_.run(Copy{.source = gradients, .target = direction});
  backend_.run(Blend{.source = momentum, .weight = old, .keep = fresh, .target = direction});
}

// Rank r's block is first_block + r.
void Muon::swap(const Tensor& flat, int64_t first_block, Way way) {
  if (cluster_.ranks() == 1) return;
  const auto add = [&](std::vector<Transfer>& transfers, int peer, int range_rank, int block_rank) {
    if (first_block + block_rank >= std::ssize(blocks_)) return;
    const std::vector<ParameterInfo>& matrices = blocks_[first_block + block_rank];
    const Range range = range_of(table_.groups()[matrices.front().group], range_rank, cluster_.ranks())
                            .within(matrices.front().offset, matrices.back().end);
    if (range.length > 0) transfers.push_back({peer, range.in(flat)});
  };
  std::vector<Transfer> my_ranges;
  std::vector<Transfer> my_block;
  for (int peer = 0; peer < cluster_.ranks(); ++peer) {
    if (peer == cluster_.rank()) continue;
    add(my_ranges, peer, cluster_.rank(), peer);
    add(my_block, peer, peer, cluster_.rank());
  }
  if (way == Way::to_shards) std::swap(my_ranges, my_block);
  cluster_.transport.start(my_ranges, my_block);
  cluster_.transport.wait();
}

// Newton-Schulz rounds: X = a X + (b G + c G G) X with G = X X', or their mirror image for a tall matrix, so
// that G is the smaller square. An orthogonal matrix has a root mean square of 1 / sqrt(its longer side),
// which the last round turns into muon_scale. So one rate serves Muon and AdamW.
void Muon::orthogonalize(const Tensor& matrix) {
  const int64_t side = std::min(matrix.rows, matrix.columns);
  const Tensor gram = scratch_.view(0, side, side);
  const Tensor mixer = scratch_.view(gram_room_, side, side);
  Tensor x = scratch_.view(2 * gram_room_, matrix.rows, matrix.columns);
  Tensor next = scratch_.view(2 * gram_room_ + matrix_room_, matrix.rows, matrix.columns);
  const bool is_wide = matrix.rows == side;
  const double gain = settings_.muon_scale * std::sqrt(std::max(matrix.rows, matrix.columns));

  backend_.run(Normalize{.input = matrix, .out = x});
  for (int round = 1; round <= kRounds; ++round, std::swap(x, next)) {
    const float scale = round == kRounds ? static_cast<float>(gain) : 1;
    backend_.run(
        Multiply{.left = x, .transpose_left = !is_wide, .right = x, .transpose_right = is_wide, .out = gram});
    backend_.run(
        Multiply{.left = gram, .right = gram, .scale = kC, .addend = gram, .addend_scale = kB, .out = mixer});
    backend_.run(Multiply{.left = is_wide ? mixer : x,
                          .right = is_wide ? x : mixer,
                          .scale = scale,
                          .addend = x,
                          .addend_scale = scale * kA,
                          .out = next});
  }
  backend_.run(Copy{.source = x, .target = matrix});
}

}  // namespace gptsmith
