#include "model/pass.h"

namespace gptsmith {

void Pass::norm(Slot& out, const ConstTensor& x, const Norm& norm) {
  if (!claim(out, x.columns)) return;
  run(LayerNorm{.input = x,
                .gain = weight(norm.parameters.weight),
                .bias = weight(norm.parameters.bias),
                .epsilon = norm.epsilon,
                .out = out,
                .kind = norm.kind});
}

Buffer Pass::norm_backward(const ConstTensor& d_out, const ConstTensor& x, const Norm& norm) {
  Buffer d_x = take(x.columns);
  run(norm_backward_of(d_out, x, norm, d_x, Write::overwrite));
  return d_x;
}

void Pass::add_norm_backward(const Tensor& d_residual, const ConstTensor& d_out, const ConstTensor& x,
                             const Norm& norm) {
  if (d_out) run(norm_backward_of(d_out, x, norm, d_residual, Write::accumulate));
}

LayerNormBackward Pass::norm_backward_of(const ConstTensor& d_out, const ConstTensor& x, const Norm& norm,
                                         const Tensor& d_x, Write write_input) const {
  return {.input = x,
          .gain = weight(norm.parameters.weight),
          .epsilon = norm.epsilon,
          .d_out = d_out,
          .d_input = d_x,
          .write_input = write_input,
          .d_gain = gradient(norm.parameters.weight),
          .d_bias = gradient(norm.parameters.bias),
          .write = write(),
          .kind = norm.kind};
}

void Pass::linear(Slot& out, const ConstTensor& x, const LinearLayer& layer) {
  if (claim(out, outputs_of(weight(layer.weight), layer.layout))) run_linear(linear_of(x, layer, out), layer);
}

void Pass::linear_gelu(Slot& hidden, Slot& activated, const ConstTensor& x, const LinearLayer& layer) {
  const int64_t columns = outputs_of(weight(layer.weight), layer.layout);
  if (layer.adapter) linear(hidden, x, layer);  // GELU must wait for its part.
  if (claim(hidden, columns)) {
    claim(activated, columns);
    Linear fused = linear_of(x, layer, hidden);
    fused.activated = activated;
    run(fused);
  } else if (claim(activated, columns)) {
    run(Gelu{.input = hidden, .out = activated});
  }
}

void Pass::linear_swiglu(Slot& hidden, Slot& activated, const ConstTensor& x, const LinearLayer& layer) {
  linear(hidden, x, layer);
  if (claim(activated, hidden.columns / 2)) run(SwiGlu{.input = hidden, .out = activated});
}

Buffer Pass::swiglu_backward(const ConstTensor& d_out, Slot hidden) const {
  if (!d_out) return {};
  run(SwiGluBackward{.input = hidden, .d_out = d_out, .d_input = hidden});
  return {std::move(hidden)};
}

void Pass::find_angles(std::span<const float> frequencies, float amplitude) {
  angles_ = context_.arena.take(DType::f32, batch_.rows, 2 * std::ssize(frequencies));
  const Buffer on_device = context_.arena.take(DType::f32, 1, std::ssize(frequencies));
  context_.backend.upload(frequencies.data(), on_device);
  run(RotaryTable{
      .positions = batch_.positions, .frequencies = on_device, .scale = amplitude, .out = angles_});
}

void Pass::linear_rotate(Slot& before_norms, Slot& qkv, const ConstTensor& x, const LinearLayer& layer,
                         const Heads& heads) {
  if (qkv.is_full()) return;
  Slot& projected = heads.norms ? before_norms : qkv;
  linear(projected, x, layer);
  if (!heads.are_rotated) return;
  claim(qkv, projected.columns);
  Rotate rotation{
      .qkv = projected, .table = angles_, .heads = heads.count, .kv_heads = heads.kv_count, .out = qkv};
  if (heads.norms) {
    rotation.query_gain = weight(heads.norms->query.parameters.weight);
    rotation.key_gain = weight(heads.norms->key.parameters.weight);
    rotation.epsilon = heads.norms->query.epsilon;
  }
  run(rotation);
}

void Pass::rotate_backward(const Tensor& d_qkv, const ConstTensor& before_norms, const Heads& heads) {
  if (!heads.are_rotated || !d_qkv) return;
  RotateBackward rotation{.qkv = before_norms,
                          .table = angles_,
                          .heads = heads.count,
                          .kv_heads = heads.kv_count,
                          .d_qkv = d_qkv,
                          .write = write()};
  if (heads.norms) {
    rotation.query_gain = weight(heads.norms->query.parameters.weight);
    rotation.key_gain = weight(heads.norms->key.parameters.weight);
    rotation.epsilon = heads.norms->query.epsilon;
    rotation.d_query_gain = gradient(heads.norms->query.parameters.weight);
    rotation.d_key_gain = gradient(heads.norms->key.parameters.weight);
  }
  run(rotation);
}

Linear Pass::linear_of(const ConstTensor& x, const LinearLayer& layer, const Tensor& out) const {
  return {.input = x,
          .weight = weight(layer.weight),
          .bias = weight(layer.bias),
          .out = out,
          .allows_int8 = int8_forward(),
          .packed = packed(layer.weight),
          .layout = layer.layout};
}

LinearBackward Pass::linear_backward_of(const ConstTensor& d_out, const ConstTensor& x,
                                        const LinearLayer& layer, const Tensor& d_x) const {
  return {.input = x,
          .weight = weight(layer.weight),
          .d_out = d_out,
          .d_input = d_x,
          .d_weight = gradient(layer.weight),
          .d_bias = gradient(layer.bias),
          .write = write(),
          .packed = packed(layer.weight),
          .layout = layer.layout};
}

// Outside decoding, a token's bits must not depend on how many others come with it.
void Pass::linear_on_part(const Tensor& out, const ConstTensor& x, const LinearLayer& layer) const {
  Linear product = linear_of(x, layer, out);
  product.is_part = options_.cache == nullptr;
  run(product);
}

void Pass::linear_backward_on_part(const Tensor& d_x, const ConstTensor& d_out, const ConstTensor& x,
                                   const LinearLayer& layer) const {
  run(linear_backward_of(d_out, x, layer, d_x));
}

void Pass::leave_unused(const LinearLayer& layer) const {
  if (write() == Write::overwrite && gradient(layer.weight)) run(Zero{.target = gradient(layer.weight)});
}

Buffer Pass::linear_backward(const ConstTensor& d_out, LinearInput x, const LinearLayer& layer) {
  return run_linear_backward(d_out, std::move(x), layer, {});
}

Buffer Pass::run_linear_backward(const ConstTensor& d_out, LinearInput x, const LinearLayer& layer,
                                 const ConstTensor& gelu_input) const {
  if (!d_out) return {};
  const Buffer d_inner = layer.adapter ? adapter_backward(d_out, x.values_, *layer.adapter) : Buffer();
  if (!layer.needs_input_gradient) return {};
  Buffer d_x = x.memory_ ? std::move(x.memory_) : take(x.values_.columns);
  LinearBackward product = linear_backward_of(d_out, x.values_, layer, d_x);
  if (!layer.adapter) product.gelu_input = gelu_input;
  run(product);
  if (!layer.adapter) return d_x;
  run(LowRankProduct{
      .left = d_inner, .right = weight(layer.adapter->down), .out = d_x, .write = Write::accumulate});
  if (gelu_input) run(GeluBackward{.input = gelu_input, .gradient = d_x});
  return d_x;
}

// With an adapter, each of its modules' outputs then gets its part of inner, times its B'.
void Pass::run_linear(const Linear& product, const LinearLayer& layer) const {
  run(product);
  if (!layer.adapter) return;
  const Buffer inner = adapter_inner(product.input, *layer.adapter);
  const ConstTensor up = weight(layer.adapter->up);
  for (int64_t row = 0, column = 0; const ModuleOutputs& module : layer.adapter->modules) {
    run(LowRankProduct{.left = inner.slice_columns(column, up.columns),
                       .right = up.slice_rows(row, module.count),
                       .transpose_right = true,
                       .out = product.out.slice_columns(module.first, module.count),
                       .write = Write::accumulate});
    row += module.count;
    column += up.columns;
  }
}

// inner = scale x A', [N, modules x rank]. It is cheap enough to compute again for the backward pass.
Buffer Pass::adapter_inner(const ConstTensor& x, const Adapter& adapter) const {
  Buffer inner = take(weight(adapter.down).rows);
  run(LowRankProduct{.left = x,
                     .right = weight(adapter.down),
                     .transpose_right = true,
                     .scale = adapter.scale,
                     .out = inner});
  return inner;
}

// d_B = d_out' inner        d_inner = scale d_out B        d_A = d_inner' x
// Returns d_inner, which times A is the adapter's part of the input's gradient.
Buffer Pass::adapter_backward(const ConstTensor& d_out, const ConstTensor& x, const Adapter& adapter) const {
  Buffer d_inner = take(weight(adapter.down).rows);
  const Buffer inner = adapter_inner(x, adapter);
  const ConstTensor up = weight(adapter.up);
  for (int64_t row = 0, column = 0; const ModuleOutputs& module : adapter.modules) {
    const ConstTensor d_module = d_out.slice_columns(module.first, module.count);
    run(LowRankProduct{.left = d_module,
                       .transpose_left = true,
                       .right = inner.slice_columns(column, up.columns),
                       .out = gradient(adapter.up).slice_rows(row, module.count),
                       .write = write()});
    run(LowRankProduct{.left = d_module,
                       .right = up.slice_rows(row, module.count),
                       .scale = adapter.scale,
                       .out = d_inner.slice_columns(column, up.columns)});
    row += module.count;
    column += up.columns;
  }
  run(LowRankProduct{
      .left = d_inner, .transpose_left = true, .right = x, .out = gradient(adapter.down), .write = write()});
  return d_inner;
}

// The residual is added inside the product, unless dropout must come between the two.
void Pass::add_projection(Slot& out, const ConstTensor& residual, const ConstTensor& x,
                          const Projection& projection) {
  if (!claim(out, residual.columns)) return;
  Linear product = linear_of(x, projection.linear, out);
  Dropout masking = dropout_of(out, projection.dropout_site, out);
  (masking.rate > 0 ? masking.residual : product.residual) = residual;
  run_linear(product, projection.linear);
  if (masking.rate > 0) run(masking);
}

void Pass::add_mixture(Slot& out, const ConstTensor& residual, MixRows mixture, int64_t dropout_site) {
  if (!claim(out, residual.columns)) return;
  mixture.out = out;
  Dropout masking = dropout_of(out, dropout_site, out);
  (masking.rate > 0 ? masking.residual : mixture.residual) = residual;
  run(mixture);
  if (masking.rate > 0) run(masking);
}

Buffer Pass::projection_backward(const ConstTensor& d_residual, LinearInput x, const Projection& projection,
                                 const ConstTensor& gelu_input) {
  const Buffer masked = through_dropout(d_residual, projection.dropout_site);
  return run_linear_backward(masked ? ConstTensor(masked) : d_residual, std::move(x), projection.linear,
                             gelu_input);
}

Buffer Pass::through_dropout(const ConstTensor& d_residual, int64_t site) const {
  if (options_.dropout.rate == 0) return {};
  Buffer masked = take(d_residual.columns);
  run(dropout_of(d_residual, site, masked));
  return masked;
}

void Pass::attention(Slot& out, Slot& log_sum_exp, const ConstTensor& qkv, const Heads& heads) {
  if (!claim(out, heads.width())) return;
  if (const KvCache* cache = options_.cache) {
    run(CachedAttention{.qkv = qkv,
                        .sequences = cache->sequences(),
                        .past = cache->length(),
                        .heads = heads.count,
                        .cache = cache->layer(heads.layer),
                        .out = out,
                        .kv_heads = heads.kv_count});
    return;
  }
  claim(log_sum_exp, DType::f32, batch_.rows, heads.count);
  run(Attention{.qkv = qkv,
                .sequences = batch_.sequences,
                .heads = heads.count,
                .out = out,
                .log_sum_exp = log_sum_exp,
                .kv_heads = heads.kv_count});
}

Buffer Pass::attention_backward(const ConstTensor& d_out, const ConstTensor& out,
                                const ConstTensor& log_sum_exp, const ConstTensor& qkv, const Heads& heads) {
  if (!d_out) return {};
  Buffer d_qkv = take(qkv.columns);
  run(AttentionBackward{.qkv = qkv,
                        .sequences = batch_.sequences,
                        .heads = heads.count,
                        .out = out,
                        .log_sum_exp = log_sum_exp,
                        .d_out = d_out,
                        .d_qkv = d_qkv,
                        .kv_heads = heads.kv_count});
  return d_qkv;
}

void Pass::dropout(const Tensor& values, int64_t site) const {
  if (options_.dropout.rate > 0) run(dropout_of(values, site, values));
}

Dropout Pass::dropout_of(const ConstTensor& x, int64_t site, const Tensor& out) const {
  return {.input = x,
          .rate = options_.dropout.rate,
          .stream = options_.dropout.stream.fork(site),
          .first_index = options_.dropout.first_token * x.columns,
          .out = out};
}

Buffer Pass::take(int64_t columns) const {
  return context_.arena.take(context_.backend.traits().activations, batch_.rows, columns);
}

void Pass::reserve(Slot& slot, int64_t columns) const {
  if (!slot) static_cast<Buffer&>(slot) = take(columns);
}

bool Pass::claim(Slot& slot, int64_t columns) const {
  return claim(slot, context_.backend.traits().activations, batch_.rows, columns);
}

bool Pass::claim(Slot& slot, DType dtype, RowCount rows, int64_t columns) const {
  if (std::exchange(slot.is_full_, true)) return false;
  if (!slot) static_cast<Buffer&>(slot) = context_.arena.take(dtype, rows, columns);
  return true;
}

}  // namespace gptsmith
