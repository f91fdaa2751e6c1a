#include "formats/adapter_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

constexpr std::string_view kPeftPrefix = "base_model.model.";
constexpr const char* kIdentityKey = "base_identity";

// The tensors say which layers have adapters, so the keys that choose those need no reading. Any other option
// must be off.
void refuse_other_options(const JsonValue& config) {
  constexpr auto kHarmless = std::to_array<std::string_view>({"peft_type",
                                                              "peft_version",
                                                              "task_type",
                                                              "auto_mapping",
                                                              "base_model_name_or_path",
                                                              "revision",
                                                              "inference_mode",
                                                              "r",
                                                              "lora_alpha",
                                                              "lora_dropout",
                                                              "use_rslora",
                                                              "fan_in_fan_out",
                                                              "target_modules",
                                                              "exclude_modules",
                                                              "layers_to_transform",
                                                              "layers_pattern",
                                                              "init_lora_weights",
                                                              "bias",
                                                              "megatron_core",
                                                              "qalora_group_size",
                                                              "ensure_weight_tying",
                                                              "eva_config"});
  if (config["peft_type"].text() != "LORA") config["peft_type"].refuse(R"("LORA")");
  if (config.has("task_type") && config["task_type"].text() != "CAUSAL_LM")
    config["task_type"].refuse(R"("CAUSAL_LM")");
  if (config.has("bias") && config["bias"].text() != "none") config["bias"].refuse(R"("none")");
  // PiSSA and its like also change the base.
  const Json start = config.raw().value("init_lora_weights", Json(true));
  if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal")
    config["init_lora_weights"].refuse("one that leaves the base as it is, such as true");
  for (const auto& [key, value] : config.members()) {
    if (!value.raw().empty() && value.raw() != false && std::ranges::count(kHarmless, key) == 0)
      value.refuse("off, since only plain LoRA can be read");
  }
}

std::string factor_name(const std::string& weight, char factor) {
  return fmt::format("{}.lora_{}.weight", weight.substr(0, weight.rfind('.')), factor);
}

// values += left right, over some elements of that product. The factors are read when they are first needed.
class Merger {
 public:
  Merger(FileTensor down, FileTensor up, float scale, WeightLayout layout)
      : down_(std::move(down)), up_(std::move(up)), scale_(scale), layout_(layout) {}

  void add(int64_t first, std::span<float> values) {
    if (left_.empty()) read_factors();
    const int64_t rank = down_.stored.shape[0];
    const int64_t columns = std::ssize(right_) / rank;
    while (!values.empty()) {
      const int64_t length = std::min<int64_t>(columns - first % columns, std::ssize(values));
      sums_.assign(length, 0);
      for (int64_t k = 0; k < rank; ++k)
        add_multiple(left_[first / columns * rank + k], &right_[k * columns + first % columns], sums_.data(),
                     length);
      add_multiple(scale_, sums_.data(), values.data(), length);
      first += length;
      values = values.subspan(length);
    }
  }

 private:
  static void add_multiple(float factor, const float* __restrict source, float* __restrict target,
                           int64_t length) {
    int64_t i = 0;
    // The fixed length lets the compiler vectorise this.
    for (constexpr int64_t kRun = 16; i + kRun <= length; i += kRun)
      for (int64_t j = 0; j < kRun; ++j) target[i + j] += factor * source[i + j];
    for (; i < length; ++i) target[i] += factor * source[i];
  }

  std::vector<float> values_of(const FileTensor& tensor) const {
    std::vector<float> values(tensor.stored.count());
    tensor.read(0, host_tensor(values));
    if (layout_ == WeightLayout::out_in) return values;
    const int64_t columns = tensor.stored.shape[1];
    std::vector<float> transposed(values.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      transposed[i % columns * tensor.stored.shape[0] + i / columns] = values[i];
    return transposed;
  }

  // B A, or for an [in, out] matrix A' B'.
  void read_factors() {
    left_ = values_of(up_);
    right_ = values_of(down_);
    if (layout_ == WeightLayout::in_out) std::swap(left_, right_);
  }

  FileTensor down_;
  FileTensor up_;
  float scale_;
  WeightLayout layout_;
  std::vector<float> left_;
  std::vector<float> right_;
  std::vector<float> sums_;
};

}  // namespace

AdapterFiles::AdapterFiles(const ModelLocation& location) : name_(location.name()) {
  const JsonValue config = JsonValue::read(location.require(kAdapterConfigFile), {.bytes = 4 * kMiB});
  refuse_other_options(config);
  lora_ = {.rank = config.has("r") ? config["r"].integer(1, kMaxLoraRank) : 8,
           .alpha = config.has("lora_alpha") ? config["lora_alpha"].number() : 8,
           .is_rank_stabilized = config.has("use_rslora") && config["use_rslora"].boolean()};
  base_.name = config["base_model_name_or_path"].text();
  if (config.has("revision") && !is_folder(base_.name)) base_.name += '@' + config["revision"].text();

  const Path path = location.require(kAdapterWeightsFile);
  base_.identity = read_safetensors_header(File(path)).metadata[kIdentityKey];
  for (FileTensor& tensor : open_tensors(path)) {
    std::string name = tensor.stored.name;
    for (const std::string_view prefix :
         {kPeftPrefix, body_prefix(Architecture::gpt2), body_prefix(Architecture::llama)}) {
      if (name.starts_with(prefix)) name.erase(0, prefix.size());
    }
    tensors_.emplace(name, std::move(tensor));
  }
  if (tensors_.empty()) throw InputError("{} holds no adapters", path.string());
  unattached_ = tensors_;
}

void AdapterFiles::attach(const StoredPart& part, WeightLayout layout, FileTensor& tensor) {
  const auto down = unattached_.extract(factor_name(part.name, 'A'));
  const auto up = unattached_.extract(factor_name(part.name, 'B'));
  if (!down && !up) return;
  if (!down || !up)
    throw InputError("{} lacks the tensor {}", name_, factor_name(part.name, down ? 'B' : 'A'));
  const auto require_shape = [&](const FileTensor& factor, const std::vector<int64_t>& shape) {
    static_cast<void>(factor.dtype());
    if (factor.stored.shape == shape) return;
    throw InputError(R"({}: {} has the shape [{}], but its "r" and its base, {}, imply [{}])", name_,
                     factor.stored.name, fmt::join(factor.stored.shape, ", "), base_.name,
                     fmt::join(shape, ", "));
  };
  const size_t inputs = layout == WeightLayout::in_out ? 0 : 1;
  require_shape(down.mapped(), {lora_.rank, part.shape[inputs]});
  require_shape(up.mapped(), {part.shape[1 - inputs], lora_.rank});
  tensor.add_adapter = std::bind_front(
      &Merger::add, std::make_shared<Merger>(down.mapped(), up.mapped(), lora_.scale(), layout));
}

void AdapterFiles::require_all_attached() const {
  if (unattached_.empty()) return;
  throw InputError("{} has the tensor {}. Only adapters on the linear layers of the blocks of {} can be read",
                   name_, unattached_.begin()->second.stored.name, base_.name);
}

std::optional<LoraConfig> AdapterFiles::uniform_lora(const ModelConfig& base) const {
  LoraConfig lora = lora_;
  for (const LinearModule module : modules_in(base)) {
    const std::string ending = fmt::format(".{}.lora_A.weight", module_name(base.architecture, module));
    const int64_t count =
        std::ranges::count_if(tensors_, [&](const auto& entry) { return entry.first.ends_with(ending); });
    if (count != 0 && count != base.layers) return std::nullopt;
    if (count != 0) lora.targets |= LoraConfig::bit_of(module);
  }
  if (std::ssize(tensors_) != 2 * base.layers * std::popcount(lora.targets)) return std::nullopt;
  return lora;
}

StoredValues AdapterFiles::factor(const ModelConfig& config, const ParameterInfo& parameter) const {
  StoredValues values;
  for (const StoredPart& part : stored_parts(config, parameter))
    values.parts.push_back(tensors_.at(part.name));
  return values;
}

SafetensorsHeader adapter_header(const ParameterTable& table, const BaseModel& base) {
  SafetensorsHeader header = {.metadata = {{"format", "pt"}, {kIdentityKey, base.identity}}};
  for (const ParameterInfo& parameter : table.entries()) {
    for (const StoredPart& part : stored_parts(table.config(), parameter)) {
      header.tensors.push_back(stored_tensor(
          fmt::format("{}{}{}", kPeftPrefix, body_prefix(table.config().architecture), part.name), DType::f32,
          part.shape));
    }
  }
  return header;
}

std::string adapter_config_text(const ModelConfig& config, const BaseModel& base) {
  const LoraConfig& lora = config.lora.value();
  Json targets = Json::array();
  for (const LinearModule module : modules_in(config)) {
    // GPT-2 has two modules whose names end in c_proj.
    const std::string_view name = module_name(config.architecture, module);
    if (lora.adapts(module))
      targets.push_back(name.ends_with(".c_proj") ? name : name.substr(name.find('.') + 1));
  }
  const size_t at = base.name.starts_with('/') ? std::string::npos : base.name.find('@');
  const Json json = {{"peft_type", "LORA"},
                     {"task_type", "CAUSAL_LM"},
                     {"base_model_name_or_path", base.name.substr(0, at)},
                     {"revision", at == std::string::npos ? Json() : Json(base.name.substr(at + 1))},
                     {"inference_mode", true},
                     {"r", lora.rank},
                     {"lora_alpha", lora.alpha},
                     {"lora_dropout", 0.0},
                     {"use_rslora", lora.is_rank_stabilized},
                     {"target_modules", targets},
                     {"fan_in_fan_out", config.layout == WeightLayout::in_out},
                     {"bias", "none"}};
  return json_text(json, true);
}

std::vector<LinearModule> modules_in(const ModelConfig& config) {
  using enum ParameterRole;
  std::vector<LinearModule> modules;
  for (const ParameterRole role : {qkv, attention_out, mlp_up, mlp_down}) {
    if (config.experts && role >= mlp_up) break;  // PEFT has no such adapters for experts.
    for (const ModuleOutputs& outputs : modules_of(config, role)) modules.push_back(outputs.module);
  }
  return modules;
}

}  // namespace gptsmith
