#include "merge/merge.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "core/error.h"
#include "core/units.h"
#include "eval/likelihood.h"
#include "eval/scorer.h"
#include "formats/save_model.h"
#include "io/files.h"
#include "merge/average.h"
#include "runtime/devices.h"

namespace gptsmith {
namespace {

// They add up to 1.
std::vector<double> given_shares(const MergeSettings& settings) {
  std::vector<double> shares(settings.weights ? 0 : settings.models.size(), 1);
  std::istringstream words(settings.weights.value_or(""));
  try {
    for (std::string word; std::getline(words >> std::ws, word, ',');) shares.push_back(parse_number(word));
  } catch (const InputError& error) {
    throw InputError("[[weights]]: {}", error.what());
  }
  if (shares.size() != settings.models.size()) {
    throw InputError("[[weights]] has {} numbers for {} models. Give one each, divided by commas",
                     shares.size(), settings.models.size());
  }
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  if (std::ranges::min(shares) < 0 || total <= 0 || std::isinf(total)) {
    throw InputError("[[weights={}]]: none may be negative, and their sum must be above 0",
                     *settings.weights);
  }
  for (double& share : shares) share /= total;
  return shares;
}

void check_soup_data(const Dataset& dataset, const ModelConfig& config, const Tokenizer* tokenizer) {
  const std::string name = dataset.folder().string();
  if (dataset.tokens(Split::val) < 2) throw InputError("{} has no validation split", name);
  if (dataset.vocab_size() > config.vocab ||
      (tokenizer != nullptr && tokenizer->identity() != dataset.tokenizer_identity())) {
    throw InputError("{} was made with the tokenizer {}, which is not the models'", name,
                     dataset.tokenizer_identity());
  }
}

std::vector<double> soup_shares(const MergeSettings& settings, std::span<const ModelFiles> models,
                                const Tokenizer* tokenizer) {
  const ModelConfig& config = models.front().config();
  const Dataset dataset(settings.data.value());
  check_soup_data(dataset, config, tokenizer);
  const std::unique_ptr<Backend> backend = open_device(settings.device);
  const auto task = loss_task(dataset, Split::val, config.usual_context(), settings.eval_tokens);
  const ScorerOptions options{.context = config.usual_context()};
  WorkingMemory memory(*backend, footprint_of(backend->traits(), config, [&](const Model& model) {
    Scorer(model, options).score_full_batch();
  }));
  const Weights weights(*backend, config);
  SingleProcess alone;
  return greedy_shares(models.size(), [&](const std::vector<double>& shares) {
    load_values(*backend, weighted_sum(models, shares), weights);
    const Scorer scorer(weights.model(*backend, memory.arena()), options);
    const double loss = task->report(scorer.score(*task, alone)).figures.front().value;
    std::string members;
    for (size_t i = 0; i < shares.size(); ++i) {
      if (shares[i] > 0) members += (members.empty() ? "" : " + ") + settings.models[i];
    }
    notice("validation loss {:.4f}  {}", loss, members);
    return loss;
  });
}

}  // namespace

void MergeSettings::declare(SettingTable& table) {
  table.list("MODEL", models, "Model folders, checkpoints, runs or hub names").required();
  table.text("out", out, "The new model's folder").shown_as("DIR").names_output().required();
  table.text("weights", weights, "Each model's share, as in 1,3; by default they are equal")
      .shown_as("W,W,...");
  table.toggle("greedy", greedy, "Or average only those that lower the validation loss: a model soup");
  table.text("data", data, "With [[greedy]], the data to validate on").shown_as("DATA");
  table.count("eval-tokens", eval_tokens, "With [[greedy]], the validation tokens to score").at_least(1);
  device.declare(table);
  table.idle_if(
      {"eval-tokens", "device", "precision", "threads", "kernels"}, [this] { return !greedy; },
      "only [[greedy]] runs the models");
}

std::vector<double> merge_models(const MergeSettings& settings) {
  if (settings.models.size() < 2) throw InputError("merging takes at least two models");
  if (settings.greedy && settings.weights) throw InputError("give [[weights]] or [[greedy]], not both");
  if (settings.greedy != settings.data.has_value()) throw InputError("[[greedy]] and [[data]] go together");
  std::vector<double> shares = given_shares(settings);
  require_vacant(settings.out);
  const std::vector<ModelFiles> models(settings.models.begin(), settings.models.end());
  const std::shared_ptr<const Tokenizer> tokenizer = require_matching(models);
  for (const ModelFiles& model : models) model.require_finite();
  if (settings.greedy) shares = soup_shares(settings, models, tokenizer.get());

  StagedFolder folder(settings.out);
  save_model(folder.path(), models.front().config(), weighted_sum(models, shares),
             {.tokenizer = tokenizer.get()});
  folder.commit();
  return shares;
}

}  // namespace gptsmith
