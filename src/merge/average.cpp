#include "merge/average.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/error.h"
#include "text/tokenizer.h"

namespace gptsmith {
namespace {

std::vector<double> equal_shares(size_t models, std::span<const size_t> members) {
  std::vector<double> shares(models);
  for (const size_t member : members) shares[member] = 1 / static_cast<double>(members.size());
  return shares;
}

template <typename Value>
void require_same(std::string_view what, const ModelFiles& first, Value its, const ModelFiles& other,
                  Value theirs) {
  if (its == theirs) return;
  throw InputError("the models do not match: the {} is {} in {} and {} in {}", what, its,
                   first.location().name(), theirs, other.location().name());
}

}  // namespace

std::shared_ptr<const Tokenizer> require_matching(std::span<const ModelFiles> models) {
  const ModelFiles& first = models.front();
  const ModelFiles* owner = nullptr;
  std::shared_ptr<const Tokenizer> tokenizer;
  for (const ModelFiles& model : models) {
    const auto compare = [&](std::string_view what, auto field) {
      require_same(what, first, first.config().*field, model, model.config().*field);
    };
    compare("number of layers", &ModelConfig::layers);
    compare("number of heads", &ModelConfig::heads);
    compare("width", &ModelConfig::width);
    compare("number of key-value heads", &ModelConfig::kv_heads);
    compare("MLP's width", &ModelConfig::mlp_width);
    compare("context", &ModelConfig::context);
    compare("vocabulary size", &ModelConfig::vocab);
    compare("norm's epsilon", &ModelConfig::norm_epsilon);
    if (model.config() != first.config())
      throw InputError("{} and {} are different kinds of model", first.location().name(),
                       model.location().name());
    std::shared_ptr<const Tokenizer> own = model.tokenizer();
    if (!own) continue;
    if (tokenizer) {
      require_same("tokenizer", *owner, tokenizer->identity(), model, own->identity());
    } else {
      tokenizer = std::move(own);
      owner = &model;
    }
  }
  return tokenizer;
}

ValueSource weighted_sum(std::span<const ModelFiles> models, std::vector<double> shares) {
  return [models, shares = std::move(shares)](const ParameterInfo& parameter, int64_t first,
                                              std::span<float> out) {
    std::vector<double> sums(out.size());
    for (size_t model = 0; model < models.size(); ++model) {
      if (shares[model] == 0) continue;
      models[model].tensor(parameter).read(first, host_tensor(out));
      for (size_t i = 0; i < out.size(); ++i) sums[i] += shares[model] * out[i];
    }
    std::ranges::transform(sums, out.begin(), [](double sum) { return static_cast<float>(sum); });
  };
}

std::vector<double> greedy_shares(size_t models,
                                  const std::function<double(const std::vector<double>&)>& loss_of) {
  std::vector<std::pair<double, size_t>> ranking;
  for (size_t model = 0; model < models; ++model) {
    const double loss = loss_of(equal_shares(models, {&model, 1}));
    ranking.emplace_back(std::isnan(loss) ? std::numeric_limits<double>::infinity() : loss, model);
  }
  std::ranges::sort(ranking);

  std::vector<size_t> soup = {ranking.front().second};
  double lowest = ranking.front().first;
  for (const auto& [own_loss, model] : std::span(ranking).subspan(1)) {
    soup.push_back(model);
    if (const double loss = loss_of(equal_shares(models, soup)); loss < lowest) {
      lowest = loss;
    } else {
      soup.pop_back();
    }
  }
  return equal_shares(models, soup);
}

}  // namespace gptsmith
