#include "train/muon.h"

#include <cmath>

namespace gptsmith {
namespace {

// A round maps each singular value s to a s + b s^3 + c s^5. These coefficients, Keller Jordan's, trade
// convergence for a steep start: five rounds take all from 0.002 to 1 into about [0.7, 1.2].
constexpr int kRounds = 5;
constexpr float kA = 3.4445F;
constexpr float kB = -4.7750F;
constexpr float kC = 2.0315F;

// A quarter of the largest matrix. Each tensor of the scratch starts at a multiple of it.
int64_t square_size(const ModelConfig& config) { return round_up(config.width * config.width, 128); }

}  // namespace

Muon::Muon(Backend& backend, const Cluster& cluster, const ParameterTable& table, RuleParts parts,
           const OptimizerSettings& settings)
    : backend_(backend),
      cluster_(cluster),
      table_(table),
      parts_(std::move(parts)),
      settings_(settings),
      momentum_(backend, DType::f32, parts_.size),
      scratch_(backend, backend.traits().activations, 10 * square_size(table.config())) {}

void Muon::apply(const Weights& weights, const Update& update) {
  for (const RulePart& part : parts_.list) find_direction(update, part);

  const std::vector<BlockParameters> directions = table_.bind(update.spare).blocks;
  for (int64_t first = 0; first < std::ssize(directions); first += cluster_.ranks()) {
    swap(update.spare, first, Way::to_blocks);
    if (const int64_t layer = first + cluster_.rank(); layer < std::ssize(directions)) {
      const BlockParameters& block = directions[layer];
      for (const Affine& affine : {block.qkv, block.attention_out, block.mlp_up, block.mlp_down})
        orthogonalize(affine.weight);
    }
    swap(update.spare, first, Way::to_shares);
  }

  for (const RulePart& part : parts_.list) {
    const Tensor target = part.piece.in(weights.master());
    backend_.run(Blend{.source = part.piece.in(update.spare),
                       .weight = static_cast<float>(-update.rate),
                       .keep = static_cast<float>(1 - update.rate * settings_.weight_decay),
                       .target = target});
    if (weights.narrow()) backend_.run(Copy{.source = target, .target = part.piece.in(weights.narrow())});
  }
}

// m = beta m + (1 - beta) g, and the direction is beta m + (1 - beta) g with that new m.
void Muon::find_direction(const Update& update, const RulePart& part) {
  const Tensor gradients = part.piece.in_share(update.gradients);
  const Tensor momentum = part.in_state(momentum_);
  const Tensor direction = part.piece.in(update.spare);
  const auto old = static_cast<float>(settings_.muon_momentum);
  const auto fresh = static_cast<float>((1 - settings_.muon_momentum) * update.gradient_scale);
  backend_.run(Blend{.source = gradients, .weight = fresh, .keep = old, .target = momentum});
  if (direction.data != gradients.data) backend_.run(Copy{.source = gradients, .target = direction});
  backend_.run(Blend{.source = momentum, .weight = old, .keep = fresh, .target = direction});
}

// Rank r's block is first_layer + r.
void Muon::swap(const Tensor& flat, int64_t first_layer, Way way) {
  if (cluster_.ranks() == 1) return;
  const auto add = [&](std::vector<Transfer>& transfers, int peer, int piece_rank, int block_rank) {
    if (first_layer + block_rank >= table_.config().layers) return;
    const ParameterGroup& group = table_.groups()[1 + first_layer + block_rank];
    const Piece piece = piece_of(group, piece_rank, cluster_.ranks()).before(group.matrices_end);
    if (piece.length > 0) transfers.push_back({peer, piece.in(flat)});
  };
  std::vector<Transfer> my_pieces;
  std::vector<Transfer> my_block;
  for (int peer = 0; peer < cluster_.ranks(); ++peer) {
    if (peer == cluster_.rank()) continue;
    add(my_pieces, peer, cluster_.rank(), peer);
    add(my_block, peer, peer, cluster_.rank());
  }
  if (way == Way::to_shares) std::swap(my_pieces, my_block);
  cluster_.transport.start(my_pieces, my_block);
  cluster_.transport.wait();
}

// Newton-Schulz rounds: X = a X + (b G + c G G) X with G = X X', or their mirror image for a tall matrix, so
// that G is the smaller square. An orthogonal matrix has a root mean square of 1 / sqrt(its longer side),
// which the last round turns into --muon-scale. So one rate serves Muon and AdamW.
void Muon::orthogonalize(const Tensor& matrix) {
  const int64_t side = table_.config().width;
  const int64_t square = square_size(table_.config());
  const Tensor gram = scratch_.view(0, side, side);
  const Tensor mixer = scratch_.view(square, side, side);
  Tensor x = scratch_.view(2 * square, matrix.rows, matrix.columns);
  Tensor next = scratch_.view(6 * square, matrix.rows, matrix.columns);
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
