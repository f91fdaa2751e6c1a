#include "checkpoint/run_state.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "io/json.h"

namespace gptsmith {
namespace {

constexpr int64_t kStateVersion = 1;
constexpr int64_t kLargestCounter = int64_t{1} << 48;

int64_t read_counter(const JsonValue& value) { return value.integer(0, kLargestCounter); }
double read_measure(const JsonValue& value) { return value.number(); }
BatchRange read_range(const JsonValue& value) {
  const int64_t begin = read_counter(value["begin"]);
  return {begin, value["end"].integer(begin, kLargestCounter)};
}

FittedBatch read_fitted(const JsonValue& value) {
  return {read_counter(value["step"]), read_counter(value["batch"]), value["loss"].number(),
          value["probe_sum"].number(), value["hard"].boolean()};
}

template <typename Element>
std::vector<Element> read_list(const JsonValue& list, Element (*read)(const JsonValue&)) {
  std::vector<Element> all;
  for (const JsonValue& element : list.elements()) all.push_back(read(element));
  return all;
}

constexpr auto kHealthNames =
    std::to_array<std::string_view>({"unknown", "healthy", "unhealthy", "diverged"});

Json fitted_json(const std::vector<FittedBatch>& batches) {
  Json list = Json::array();
  for (const FittedBatch& one : batches) {
    list.push_back({{"step", one.step},
                    {"batch", one.batch},
                    {"loss", one.loss},
                    {"probe_sum", one.probe_sum},
                    {"hard", one.is_hard}});
  }
  return list;
}

Json health_json(const HealthState& health, const Assessment& assessment) {
  return {{"verdict", name_of(assessment.health)},
          {"excess_loss", assessment.excess_loss},
          {"best_loss", health.best_loss ? Json(*health.best_loss) : Json()},
          {"best_step", health.best_step},
          {"bad_checks", health.bad_checks},
          {"witnesses", fitted_json(health.witnesses)},
          {"recent", fitted_json(health.recent)}};
}

void read_health(const JsonValue& json, HealthState& health, Assessment& assessment) {
  const auto* const verdict = std::ranges::find(kHealthNames, json["verdict"].text());
  if (verdict == kHealthNames.end()) json["verdict"].refuse("healthy, unhealthy, diverged or unknown");
  assessment = {static_cast<Health>(verdict - kHealthNames.begin()), json["excess_loss"].number()};
  health = {.recent = read_list(json["recent"], read_fitted),
            .best_loss = json.has("best_loss") ? std::optional(json["best_loss"].number()) : std::nullopt,
            .witnesses = read_list(json["witnesses"], read_fitted),
            .best_step = read_counter(json["best_step"]),
            .bad_checks = read_counter(json["bad_checks"])};
}

}  // namespace

std::string_view name_of(Health health) { return kHealthNames.at(static_cast<size_t>(health)); }

std::string state_text(const RunState& state) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  Json rewinds = Json::array();
  for (const BatchRange& range : state.guards.rewinds)
    rewinds.push_back({{"begin", range.begin}, {"end", range.end}});
  const Json guards = {{"losses", state.guards.losses},
                       {"gradient_norms", state.guards.gradient_norms},
                       {"recent_skips", state.guards.recent_skips},
                       {"skips", state.guards.skips},
                       {"rewinds", rewinds}};
  const Json order = {{"identity", state.data.order.identity},
                      {"first_step", state.data.order.first_step},
                      {"first_batch", state.data.order.first_batch},
                      {"first_row", state.data.order.first_window},
                      {"rows", state.data.order.windows}};
  Json json = {{"version", kStateVersion},
               {"step", state.step},
               {"batch", state.data.batch},
               {"optimizer_updates", state.optimizer_updates},
               {"order", order},
               {"data_identity", state.data.identity},
               {"settings_identity", state.guards.settings_identity},
               {"settled_batch", state.guards.settled_batch},
               {"arithmetic", state.saving.arithmetic},
               {"last_val_loss", or_null(state.validation.last_loss)},
               {"loss", or_null(state.loss)},
               {"val_loss", or_null(state.validation.loss)},
               {"best_val_loss", or_null(state.validation.best_loss)},
               {"best_step", state.validation.best_step},
               {"evaluations_since_best", state.validation.evaluations_since_best},
               {"guards", guards},
               {"anchor_batch", state.saving.anchor_batch ? Json(*state.saving.anchor_batch) : Json()},
               {"routine", state.saving.is_routine},
               {"milestone", state.saving.is_milestone}};
  if (!state.data.order.source_starts.empty())
    json["order"]["source_starts"] = state.data.order.source_starts;
  if (!state.data.source_positions.empty()) json["source_positions"] = state.data.source_positions;
  if (state.guards.last_hard_batch) json["last_hard_batch"] = *state.guards.last_hard_batch;
  if (state.validation.first_step > 0) json["val_first_step"] = state.validation.first_step;
  if (state.owes_hooks) json["owes_evaluation"] = true;
  if (!state.teacher.empty()) json["teacher_identity"] = state.teacher;
  json["health"] = health_json(state.health, state.saving.assessment);
  return json_text(json, true);
}

RunState parse_state(std::string_view text, const std::string& source) {
  const JsonValue json = JsonValue::parse(text, source);
  json.format_version(kStateVersion);
  const auto if_present = [&](std::string_view key) {
    return json.has(key) ? std::optional(json[key].number()) : std::nullopt;
  };
  const JsonValue order = json["order"];
  const JsonValue guards = json["guards"];
  const auto anchor =
      json.has("anchor_batch") ? std::optional(read_counter(json["anchor_batch"])) : std::nullopt;
  RunState state{.step = read_counter(json["step"]),
                 .optimizer_updates = read_counter(json["optimizer_updates"]),
                 .loss = if_present("loss"),
                 .data = {.batch = read_counter(json["batch"]),
                          .order = {.identity = order["identity"].text(),
                                    .first_step = read_counter(order["first_step"]),
                                    .first_batch = read_counter(order["first_batch"]),
                                    .first_window = read_counter(order["first_row"]),
                                    .windows = read_counter(order["rows"])},
                          .identity = json["data_identity"].text()},
                 .guards = {.losses = read_list(guards["losses"], read_measure),
                            .gradient_norms = read_list(guards["gradient_norms"], read_measure),
                            .recent_skips = read_list(guards["recent_skips"], read_counter),
                            .skips = read_list(guards["skips"], read_counter),
                            .rewinds = read_list(guards["rewinds"], read_range),
                            .settings_identity = json["settings_identity"].text(),
                            .settled_batch = read_counter(json["settled_batch"])},
                 .validation = {.loss = if_present("val_loss"),
                                .last_loss = if_present("last_val_loss"),
                                .best_loss = if_present("best_val_loss"),
                                .best_step = read_counter(json["best_step"]),
                                .evaluations_since_best = read_counter(json["evaluations_since_best"])},
                 .saving = {.arithmetic = json["arithmetic"].text(),
                            .anchor_batch = anchor,
                            .is_routine = json["routine"].boolean(),
                            .is_milestone = json["milestone"].boolean()}};
  if (order.has("source_starts"))
    state.data.order.source_starts = read_list(order["source_starts"], read_counter);
  if (json.has("source_positions")) {
    for (const auto& [identity, position] : json["source_positions"].members())
      state.data.source_positions[identity] = read_counter(position);
  }
  if (json.has("last_hard_batch")) state.guards.last_hard_batch = read_counter(json["last_hard_batch"]);
  if (json.has("val_first_step")) state.validation.first_step = read_counter(json["val_first_step"]);
  state.owes_hooks = json.has("owes_evaluation") && json["owes_evaluation"].boolean();
  if (json.has("teacher_identity")) state.teacher = json["teacher_identity"].text();
  if (json.has("health")) read_health(json["health"], state.health, state.saving.assessment);
  return state;
}

int64_t batch_of_step(const GuardState& guards, int64_t step) {
  std::vector<BatchRange> gaps = guards.rewinds;
  for (const int64_t skip : guards.skips) gaps.push_back({skip, skip + 1});
  std::ranges::sort(gaps, {}, &BatchRange::begin);
  int64_t batch = step - 1;
  int64_t passed = 0;  // Gaps may overlap.
  for (const BatchRange& gap : gaps) {
    if (gap.begin > batch) break;
    batch += std::max<int64_t>(gap.end - std::max(gap.begin, passed), 0);
    passed = std::max(passed, gap.end);
  }
  return batch;
}

}  // namespace gptsmith
