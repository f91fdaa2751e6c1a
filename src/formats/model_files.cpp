#include "formats/model_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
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
    std::erase_if(checksums, [](const auto& entry) { return entry.first != kWeightsFile; });
    verify_files(folder, checksums);
  } catch (const InputError& error) {
    warn("{}. Unless you changed it, use another checkpoint", error.what());
  }
}

JsonValue read_config(const ModelLocation& location) {
  return JsonValue::read(location.require("config.json"), {.bytes = 4 * kMiB});
}

}  // namespace

ModelConfig model_config(const std::string& model) {
  return config_from_json(read_config(ModelLocation(model)));
}

ModelFiles::ModelFiles(const std::string& model) : ModelFiles(ModelLocation(model)) {
  if (!location_.is_on_hub()) warn_if_changed(location_.name());
}

ModelFiles::ModelFiles(ModelLocation location) : location_(std::move(location)) {
  const JsonValue json = read_config(location_);
  config_ = config_from_json(json);
  TensorsByName found = find_tensors(location_, config_.architecture);
  if (config_.has_tied_head) tie_head(found, json, config_, location_.name());
  const ParameterTable table = parameter_table(config_);
  tensors_.resize(table.entries().size());
  for (const ParameterInfo& parameter : table.entries()) {
    for (const StoredPart& part : stored_parts(config_, parameter))
      tensors_[parameter.id].parts.push_back(take_tensor(found, part, config_, location_.name()));
  }
  dismiss_extras(found, config_.architecture, location_.name());
}

DType ModelFiles::dtype() const { return tensors_.front().dtype(); }

std::shared_ptr<const Tokenizer> ModelFiles::require_tokenizer() const {
  if (auto found = tokenizer()) return found;
  throw InputError(
      "{} has no tokenizer; copy its tokenizer.json, or vocab.json and merges.txt, into the folder",
      location_.name());
}

std::shared_ptr<const Tokenizer> ModelFiles::tokenizer() const {
  std::shared_ptr<const Tokenizer> found = find_tokenizer(location_.name());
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
  ModelConfig shortened = config_;
  shortened.context = std::min(config_.context, table.config().context);
  if (table.config() != shortened) throw InputError("{} does not have the shape asked for", location_.name());
  for (const ParameterInfo& parameter : table.entries()) {
    tensor(parameter).load(backend, 0, flat.slice(parameter.offset, parameter.count()));
  }
}

void ModelFiles::require_finite() const {
  std::vector<float> buffer(kChunkValues);
  for (const StoredValues& values : tensors_) {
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
    tensors.at(parameter.id).read(first, host_tensor(out));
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
