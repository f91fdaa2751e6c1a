#include "model/parameters.h"

#include <cmath>

#include "ops/operations.h"

namespace gptsmith {
namespace {

constexpr int64_t kParameterAlignment = 64;

ParameterInfo matrix_info(std::string name, int64_t rows, int64_t columns, float deviation) {
  return {.name = std::move(name),
          .is_matrix = true,
          .rows = rows,
          .columns = columns,
          .padded_rows = rows,
          .deviation = deviation};
}

ParameterInfo vector_info(std::string name, int64_t length, float value = 0) {
  return {.name = std::move(name), .columns = length, .mean = value};
}

// The table itself. Calls visit(view, info) for each parameter in order, and end_group() after each group.
template <typename Visit, typename EndGroup>
void list_parameters(const ModelConfig& config, Parameters& views, Visit visit, EndGroup end_group) {
  const int64_t width = config.width;
  const int64_t wide = config.mlp_width();
  const float deviation = 0.02F;
  // Each block adds two branches to the residual stream; this keeps its variance independent of depth.
  const float branch_deviation = deviation / std::sqrt(2.0F * static_cast<float>(config.layers));

  ParameterInfo token_table = matrix_info("wte.weight", config.vocab, width, deviation);
  token_table.padded_rows = padded_vocab(config.vocab);
  visit(views.token_table, token_table);
  visit(views.position_table, matrix_info("wpe.weight", config.context, width, deviation));
  end_group();

  for (int64_t layer = 0; layer < config.layers; ++layer) {
    BlockParameters& block = views.blocks.emplace_back();
    const std::string h = "h." + std::to_string(layer) + ".";
    visit(block.qkv.weight, matrix_info(h + "attn.c_attn.weight", width, 3 * width, deviation));
    visit(block.attention_out.weight, matrix_info(h + "attn.c_proj.weight", width, width, branch_deviation));
    visit(block.mlp_up.weight, matrix_info(h + "mlp.c_fc.weight", width, wide, deviation));
    visit(block.mlp_down.weight, matrix_info(h + "mlp.c_proj.weight", wide, width, branch_deviation));
    visit(block.qkv.bias, vector_info(h + "attn.c_attn.bias", 3 * width));
    visit(block.attention_out.bias, vector_info(h + "attn.c_proj.bias", width));
    visit(block.mlp_up.bias, vector_info(h + "mlp.c_fc.bias", wide));
    visit(block.mlp_down.bias, vector_info(h + "mlp.c_proj.bias", width));
    visit(block.attention_norm.weight, vector_info(h + "ln_1.weight", width, 1));
    visit(block.attention_norm.bias, vector_info(h + "ln_1.bias", width));
    visit(block.mlp_norm.weight, vector_info(h + "ln_2.weight", width, 1));
    visit(block.mlp_norm.bias, vector_info(h + "ln_2.bias", width));
    end_group();
  }

  visit(views.final_norm.weight, vector_info("ln_f.weight", width, 1));
  visit(views.final_norm.bias, vector_info("ln_f.bias", width));
  end_group();
}

}  // namespace

ParameterTable::ParameterTable(const ModelConfig& config) : config_(config) {
  config.check();
  ParameterGroup group;
  const auto place = [&](Tensor& /*view*/, ParameterInfo info) {
    info.offset = group.end;
    group.end = round_up(group.end + info.padded_rows * info.columns, kParameterAlignment);
    if (info.is_matrix) group.matrices_end = group.end;
    entries_.push_back(std::move(info));
  };
  const auto end_group = [&] {
    const int64_t end = round_up(group.end, kSummaryBlock);
    groups_.push_back({group.begin, group.matrices_end, end});
    group = {end, end, end};
  };
  Parameters unused;
  list_parameters(config, unused, place, end_group);
}

Parameters ParameterTable::bind(const std::function<Tensor(const ParameterInfo&)>& locate) const {
  Parameters views;
  auto entry = entries_.begin();
  list_parameters(
      config_, views, [&](Tensor& view, const ParameterInfo&) { view = locate(*entry++); }, [] {});
  return views;
}

Parameters ParameterTable::bind(const Tensor& flat, const Tensor& narrow) const {
  return bind([&](const ParameterInfo& info) { return info.in(info.is_matrix && narrow ? narrow : flat); });
}

}  // namespace gptsmith
