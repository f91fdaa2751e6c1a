#include "eval/task.h"

#include <nlohmann/json.hpp>

namespace gptsmith {

Json Task::details(int64_t item, std::span<const Outcome> outcomes) const {
  Json line = {{"item", item}};
  for (const Outcome& outcome : outcomes) {
    line["losses"].push_back(outcome.loss);
    line["tokens"].push_back(static_cast<int64_t>(outcome.tokens));
    line["misses"].push_back(static_cast<int64_t>(outcome.misses));
  }
  return line;
}

}  // namespace gptsmith
