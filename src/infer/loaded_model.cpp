#include "infer/loaded_model.h"

#include "core/error.h"
#include "core/stopwatch.h"
#include "runtime/devices.h"

namespace gptsmith {

LoadedModel::LoadedModel(ModelFiles files, std::shared_ptr<Backend> backend)
    : files_(std::move(files)),
      backend_(std::move(backend)),
      transformer_(files_.config()),
      weights_(*backend_, files_) {}

std::unique_ptr<LoadedModel> LoadedModel::open(const std::string& name, const DeviceSettings& device,
                                               WeightType type) {
  ModelFiles files(name);
  std::shared_ptr<const Tokenizer> tokenizer = files.require_tokenizer();
  std::shared_ptr<Backend> backend = open_decoding_device(device, type, files.dtype());
  const ModelConfig& config = files.config();
  for (const int64_t width : {config.width, config.mlp_width, config.heads * config.head_size}) {
    if (type == WeightType::q8 && width % kQ8Block != 0) {
      throw InputError(
          "[[weights=q8]] needs a width that is a multiple of {}, and one of this model's is {}. Use f16",
          kQ8Block, width);
    }
  }
  auto model = std::make_unique<LoadedModel>(std::move(files), std::move(backend));
  model->tokenizer_ = std::move(tokenizer);
  if (device.precision == Precision::automatic && model->backend_->traits().host_memory) {
    DeviceSettings exact = device;
    exact.device = Device::cpu;
    exact.precision = Precision::fp32;
    model->open_exact_ = [=, stored = model->files_.dtype()] {
      return open_decoding_device(exact, type, stored);
    };
  }
  return model;
}

const Tokenizer& LoadedModel::tokenizer() {
  if (!tokenizer_) tokenizer_ = files_.require_tokenizer();
  return *tokenizer_;
}

Footprint LoadedModel::footprint(const ModelWork& work) const {
  return rehearse(backend_->traits(), [&](Backend& stand_in, Arena& arena) { work(on(stand_in, arena)); })
      .footprint;
}

Model LoadedModel::with_memory(const Footprint& footprint) {
  backend_->finish();
  return on(*backend_, memory_.emplace(*backend_, footprint).arena());
}

Model LoadedModel::exact_for(const ModelWork& work) {
  if (!open_exact_) return with_memory(footprint(work));
  if (!exact_) exact_ = open_exact_();
  const auto rehearsal =
      rehearse(exact_->traits(), [&](Backend& stand_in, Arena& arena) { work(on(stand_in, arena)); });
  return on(*exact_, memory_.emplace(*exact_, rehearsal.footprint).arena());
}

Generation LoadedModel::generate(std::string_view prompt, GenerationRequest request,
                                 const TextListener& listener) {
  request.prompt = prompt_tokens(tokenizer(), prompt, files_.config().context);
  const Model model = with_memory(footprint(largest_call_of(request)));
  const Stopwatch clock;
  return {.samples = gptsmith::generate(model, tokenizer(), request, listener),
          .prompt_tokens = std::ssize(request.prompt),
          .seconds = clock.seconds()};
}

Chat LoadedModel::chat(ChatSettings settings) {
  const Footprint needs = footprint(
      [](const Model& model) { Decoder(model, 1, Chat::context_of(model.config())).read_full_window(); });
  if (!tokenizer_) tokenizer_ = files_.require_tokenizer();
  return {with_memory(needs), tokenizer_, std::move(settings)};
}

}  // namespace gptsmith
