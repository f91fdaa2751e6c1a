#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "infer/loaded_model.h"

namespace gptsmith {
namespace {

struct SampleSettings {
  std::string model;
  std::string prompt;
  int64_t samples = 1;
  GenerationSettings generation;
  DeviceSettings device;
  WeightType weights = WeightType::automatic;

  void declare(SettingTable& flags) {
    flags.text("MODEL", model, "A model folder, a checkpoint, a run or a hub name").required();
    flags.text("prompt", prompt, "The text to continue; without it, a new document");
    flags.count("samples", samples, "How many continuations to make").between(1, 1e6);
    generation.declare(flags);
    declare_decoding(flags, device, weights);
  }
};

// The first sample is shown as it is made. The others are decoded beside it and follow when all are done.
void show_samples(const Invocation& invocation, LoadedModel& model, const std::string& prompt,
                  const GenerationRequest& request) {
  invocation.print(prompt);
  const auto samples = model
                           .generate(prompt, request,
                                     [&](int64_t sample, std::string_view text) {
                                       if (sample == 0) invocation.print(text);
                                     })
                           .samples;
  for (size_t i = 1; i < samples.size(); ++i) invocation.print("\n---\n" + prompt + samples[i].text);
  invocation.print("\n");
}

void report_samples(const Invocation& invocation, const Generation& generation) {
  Json samples = Json::array();
  for (const Sample& sample : generation.samples)
    samples.push_back({{"text", sample.text}, {"ids", sample.ids}});
  invocation.print_json(
      {{"samples", samples}, {"prompt_tokens", generation.prompt_tokens}, {"seconds", generation.seconds}});
}

int run_sample(Invocation& invocation) {
  SampleSettings settings;
  SettingTable flags;
  settings.declare(flags);
  invocation.parse(flags);
  for (std::string& stop : settings.generation.stops) stop = invocation.with_escapes_read(stop);
  GenerationRequest request = settings.generation.request();
  request.samples = settings.samples;

  const auto model = LoadedModel::open(settings.model, settings.device, settings.weights);
  if (invocation.wants_json()) {
    const TextListener listener = [&](int64_t /*sample*/, std::string_view /*text*/) {
      invocation.check_interrupted();
    };
    report_samples(invocation, model->generate(settings.prompt, request, listener));
  } else {
    show_samples(invocation, *model, settings.prompt, request);
  }
  if (!flags.given("prompt")) invocation.warn_of_unread_input();
  return 0;
}

}  // namespace

Command sample_command() {
  return {.name = "sample",
          .summary = "Continue a prompt",
          .example = "gptsmith sample openai-community/gpt2 --prompt \"Hello, I'm a language model,\"",
          .run = run_sample};
}

}  // namespace gptsmith
