#include "formats/model_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "core/error.h"
#include "core/events.h"
#include "formats/config_json.h"
#include "io/files.h"
#include "io/folder_checksums.h"
#include "text/tokenizer.h"

namespace gptsmith {
namespace {

using TensorsByName = std::map<std::string, FileTensor>;

std::vector<Path> weight_files(const ModelLocation& location) {
  if (const std::optional<Path> whole = location.find(kWeightsFile)) return {*whole};
  const std::optional<Path> index = location.find("model.safetensors.index.json");
  if (!index && !location.is_on_hub() && location.find("pytorch_model.bin")) {
    throw InputError(
        "{} has only pytorch_model.bin, a pickle, which cannot be read safely. Load it in transformers and "
        "call save_pretrained to get model.safetensors",
        location.name());
  }
  if (!index) return {location.require(kWeightsFile)};
  std::set<std::string> names;
  for (const auto& [tensor, file] : JsonValue::read(*index)["weight_map"].members())
    names.insert(file.text());
  std::vector<Path> files;
  files.reserve(names.size());
  for (const std::string& name : names) files.push_back(location.require(name));
  return files;
}

TensorsByName find_tensors(const ModelLocation& location, Architecture architecture) {
  TensorsByName tensors;
  for (const Path& path : weight_files(location)) {
    for (FileTensor& tensor : open_tensors(path)) {
      std::string name = tensor.stored.name;
      // torch.compile puts the first before every name.
      for (const std::string_view prefix : {std::string_view("_orig_mod."), body_prefix(architecture)}) {
        if (name.starts_with(prefix)) name.erase(0, prefix.size());
      }
      // Older files store the causal mask or the rotary frequencies, which follow from the config.
      const bool is_constant = name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
                               name.ends_with("rotary_emb.inv_freq");
      if (!is_constant && !tensors.emplace(name, std::move(tensor)).second) {
        throw InputError("{} has the tensor {} twice", location.name(), name);
      }
    }
  }
  return tensors;
}

bool have_equal_values(const FileTensor& left, const FileTensor& right) {
  bool equal = left.stored.shape == right.stored.shape;
  std::vector<float> left_chunk;
  std::vector<float> right_chunk;
  for_each_chunk(left.stored.count(), [&](int64_t first, int64_t length) {
    if (!equal) return;
    left_chunk.resize(length);
    right_chunk.resize(length);
    left.read(first, host_tensor(left_chunk));
    right.read(first, host_tensor(right_chunk));
    equal = left_chunk == right_chunk;
  });
  return equal;
}

// A file may store the tied matrix under either name, or under both.
void tie_head(TensorsByName& tensors, const JsonValue& json, const ModelConfig& config,
              const std::string& model) {
  const auto head = tensors.extract(std::string(kHeadName));
  if (!head) {
    if (!json.has("tie_word_embeddings") || json["tie_word_embeddings"].boolean()) return;
    json["tie_word_embeddings"].refuse("true, as in GPT-2");
  }
  const std::string table_name = stored_name(config.architecture, {.role = ParameterRole::token_embedding});
  const auto [table, was_missing] = tensors.emplace(table_name, head.mapped());
  if (was_missing || have_equal_values(table->second, head.mapped())) return;
  throw InputError("{}: {} differs from {}. {}", model, kHeadName, table_name,
                   config.architecture == Architecture::gpt2
                       ? "GPT-2 ties the two (tie_word_embeddings), and only that is supported"
                       : "Set tie_word_embeddings to false in config.json");
}

FileTensor take_tensor(TensorsByName& tensors, const StoredPart& part, const ModelConfig& config,
                       const std::string& model) {
  auto entry = tensors.extract(part.name);
  if (!entry) {
    throw InputError("{} lacks the tensor {}, so it is not the model that its config.json describes{}", model,
                     part.name,
                     part.name == kHeadName ? ". If its head is tied, set tie_word_embeddings to true" : "");
  }
  const FileTensor& tensor = entry.mapped();
  static_cast<void>(tensor.dtype());
  if (tensor.stored.shape == part.shape) return tensor;
  const bool is_transposed = std::ranges::equal(tensor.stored.shape, part.shape | std::views::reverse);
  throw InputError("{}: {} has the shape [{}], but config.json implies [{}]{}", tensor.file->path().string(),
                   tensor.stored.name, fmt::join(tensor.stored.shape, ", "), fmt::join(part.shape, ", "),
                   is_transposed && config.layout == WeightLayout::in_out
                       ? ". Hugging Face's GPT-2 stores its matrices as [in, out]"
                       : "");
}

// Another task's head can be left out. Anything inside the model cannot.
void dismiss_extras(const TensorsByName& extras, Architecture architecture, const std::string& model) {
  for (const auto& [name, tensor] : extras) {
    if (name.starts_with("h.") || name.starts_with("layers.") || name.starts_with("lm_head.") ||
        tensor.stored.name.starts_with(body_prefix(architecture))) {
      throw InputError("{} has the tensor {}, which the model of its config.json has no place for", model,
                       name);
    }
  }
  if (extras.empty()) return;
  warn("{}: ignoring what is not part of the language model: {}{}", model, extras.begin()->first,
       extras.size() > 1 ? fmt::format(" and {} more", extras.size() - 1) : "");
}

// It is no error, because people do edit copies of checkpoints.
void warn_if_changed(const Path& folder) {
  if (!is_file(folder / kChecksumsFile)) return;
  try {
    FolderChecksums checksums = read_checksums(folder);
    std::erase_if(checksums, [](const auto& entry) {
      return entry.first != kWeightsFile && entry.first != kAdapterWeightsFile;
    });
    verify_files(folder, checksums);
  } catch (const InputError& error) {
    warn("{}. Unless you changed it, use another checkpoint", error.what());
  }
}

JsonValue read_config(const ModelLocation& location) {
  return JsonValue::read(location.require("config.json"), {.bytes = 4 * kMiB});
}

// Beside whole weights, adapters are passed over.
bool holds_adapter(const ModelLocation& location) {
  return location.find(kAdapterConfigFile) && !location.find(kWeightsFile) &&
         !location.find("model.safetensors.index.json");
}

// Where to look for a base that has moved: in the adapters' run, or else in their own folder.
Path moved_base_link(const ModelLocation& adapter) {
  if (adapter.is_on_hub()) return {};
  return run_around(adapter.name()).value_or(adapter.name()) / kBaseFolder;
}

// The weights' own type if they are at hand, and otherwise the one that the config gives.
DType expected_dtype(const ModelLocation& location, const JsonValue& config) {
  try {
    if (!location.is_on_hub()) return ModelFiles(location).dtype();
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a plan needs no weights.
  }
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.has(key) && config[key].raw() == "bfloat16") return DType::bf16;
    if (config.has(key) && config[key].raw() == "float16") return DType::f16;
  }
  return DType::f32;
}

}  // namespace

ModelFacts model_facts(const std::string& model) {
  const ModelLocation location(model);
  if (holds_adapter(location)) return ModelFiles(location).facts();
  const JsonValue json = read_config(location);
  return {.config = config_from_json(json), .dtype = expected_dtype(location, json)};
}

ModelFiles::ModelFiles(const std::string& model) : ModelFiles(ModelLocation(model)) {
  if (!location_.is_on_hub()) warn_if_changed(location_.name());
  if (adapter_ && !adapter_->base().identity.empty()) checked_base();
}

// NOLINTNEXTLINE(misc-no-recursion): a base is never an adapter.
ModelFiles::ModelFiles(ModelLocation location) : location_(std::move(location)) {
  holds_adapter(location_) ? open_adapter() : open_weights();
}

void ModelFiles::open_weights() {
  const JsonValue json = read_config(location_);
  config_ = config_from_json(json);
  TensorsByName found = find_tensors(location_, config_.architecture);
  if (config_.has_tied_head) tie_head(found, json, config_, location_.name());
  const ParameterTable table = parameter_table(config_);
  for (const ParameterInfo& parameter : table.entries()) {
    for (const StoredPart& part : stored_parts(config_, parameter))
      tensors_[key_of(parameter)].parts.push_back(take_tensor(found, part, config_, location_.name()));
  }
  dismiss_extras(found, config_.architecture, location_.name());
}

// NOLINTNEXTLINE(misc-no-recursion): a base is never an adapter.
void ModelFiles::open_adapter() {
  const auto adapter = std::make_shared<AdapterFiles>(location_);
  const Path link = moved_base_link(location_);
  try {
    const ModelLocation base(
        is_folder(link) && !is_model_folder(adapter->base().name) ? link.string() : adapter->base().name);
    if (holds_adapter(base)) throw InputError("that is an adapter itself");
    base_ = std::make_shared<const ModelFiles>(base);
  } catch (const InputError& error) {
    throw InputError(
        "{} holds adapters for {}, which cannot be opened: {}{}", location_.name(), adapter->base().name,
        error.what(),
        link.empty() ? "" : fmt::format(". If it has moved, make {} a link to it", link.string()));
  }
  config_ = base_->config_;
  tensors_ = base_->tensors_;
  const ParameterTable table = parameter_table(config_);
  for (const ParameterInfo& parameter : table.entries()) {
    if (parameter.kind != ParameterKind::linear_weight) continue;
    for (size_t index = 0; const StoredPart& part : stored_parts(config_, parameter))
      adapter->attach(part, config_.layout, tensors_[key_of(parameter)].parts[index++]);
  }
  adapter->require_all_attached();
  adapter_ = adapter;
}

DType ModelFiles::dtype() const {
  const DType first = tensors_.begin()->second.dtype();  // The token table's.
  for (const auto& [key, values] : tensors_) {
    for (const FileTensor& tensor : values.parts) {
      if (tensor.add_adapter || (tensor.stored.shape.size() > 1 && tensor.dtype() != first))
        return DType::f32;
    }
  }
  return first;
}

ModelFacts ModelFiles::facts() const {
  const std::optional<LoraConfig> lora = adapter_ ? adapter_->uniform_lora(config_) : std::nullopt;
  return {
      .config = lora ? config_.frozen(lora) : config_, .dtype = base().dtype(), .is_adapter = is_adapter()};
}

// Adapters record it, so what goes into it must never change. It does not depend on how the files are
// sharded.
std::string ModelFiles::identity() const {
  Checksum checksum;
  checksum.add(fmt::format("{} {} {}", config_.heads, config_.norm_epsilon,
                           config_.rotary ? config_.rotary->theta : 0));
  if (config_.experts)
    checksum.add(fmt::format(" {} {}", config_.experts->active, config_.experts->renormalizes));
  if (adapter_) checksum.add(checksum_of_file(location_.require(kAdapterWeightsFile)));
  std::vector<float> chunk(kChunkValues);
  for (const auto& [key, values] : tensors_) {
    for (const FileTensor& tensor : values.parts) {
      for_each_chunk(tensor.stored.count(), [&](int64_t first, int64_t length) {
        const Tensor bytes{host_tensor(chunk).data, tensor.dtype(), 1, length};
        tensor.read_as_stored(first, bytes);
        checksum.add(bytes.data, bytes.bytes());
      });
    }
  }
  return checksum.hex();
}

BaseModel ModelFiles::checked_base() const {
  const ModelLocation& place = base().location_;
  BaseModel found{place.is_on_hub() ? place.name() : std::filesystem::canonical(place.name()).string(),
                  base().identity()};
  if (adapter_ && !adapter_->base().identity.empty() && adapter_->base().identity != found.identity) {
    throw InputError(
        "{} holds adapters for {}, and that base has changed since they were trained: its identity was {} "
        "and is {}. Put the original back",
        location_.name(), found.name, adapter_->base().identity, found.identity);
  }
  return found;
}

std::shared_ptr<const Tokenizer> ModelFiles::require_tokenizer() const {
  if (auto found = tokenizer()) return found;
  throw InputError(
      "{} has no tokenizer; copy its tokenizer.json, or vocab.json and merges.txt, into the folder",
      location_.name());
}

std::shared_ptr<const Tokenizer> ModelFiles::tokenizer() const {
  std::shared_ptr<const Tokenizer> found = find_tokenizer(location_.name());
  if (!found && base_) found = find_tokenizer(base_->location_.name());
  if (found && found->vocab_size() > config_.vocab) {
    throw InputError("{}: the tokenizer has {} tokens but the model only {}", location_.name(),
                     found->vocab_size(), config_.vocab);
  }
  return found;
}

void ModelFiles::load(Backend& backend, const Weights& weights) const {
  load(backend, weights.table(), weights.master());
  weights.refresh_low_precision(backend);
}

void ModelFiles::load(Backend& backend, const ParameterTable& table, const Tensor& flat) const {
  ModelConfig own = table.config().lora ? facts().config : config_;
  own.context = std::min(own.context, table.config().context);
  if (table.config() != own) throw InputError("{} does not have the shape asked for", location_.name());
  for (const ParameterInfo& parameter : table.entries()) {
    (own.lora ? adapter_->factor(own, parameter) : tensor(parameter))
        .load(backend, 0, flat.slice(parameter.offset, parameter.count()));
  }
}

void ModelFiles::require_finite() const {
  std::vector<float> buffer(kChunkValues);
  for (const auto& [key, values] : tensors_) {
    for (const FileTensor& tensor : values.parts) {
      for_each_chunk(tensor.stored.count(), [&](int64_t first, int64_t length) {
        const std::span chunk = std::span(buffer).first(length);
        tensor.read(first, host_tensor(chunk));
        if (std::ranges::all_of(chunk, [](float value) { return std::isfinite(value); })) return;
        throw InputError("{}: {} has values that are not finite", location_.name(), tensor.stored.name);
      });
    }
  }
}

ValueSource ModelFiles::values() const {
  return [tensors = tensors_](const ParameterInfo& parameter, int64_t first, std::span<float> out) {
    tensors.at(key_of(parameter)).read(first, host_tensor(out));
  };
}

void load_values(Backend& backend, const ValueSource& values, const Weights& weights) {
  std::vector<float> chunk(kChunkValues);
  for (const ParameterInfo& parameter : weights.table().entries()) {
    for_each_chunk(parameter.count(), [&](int64_t first, int64_t length) {
      values(parameter, first, std::span(chunk).first(length));
      backend.upload(chunk.data(), weights.master().slice(parameter.offset + first, length));
    });
  }
  weights.refresh_low_precision(backend);
}

}  // namespace gptsmith
