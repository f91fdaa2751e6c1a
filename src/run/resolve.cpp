#include "run/resolve.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/error.h"
#include "core/units.h"
#include "eval/preferences.h"
#include "formats/experts_config.h"
#include "run/speedrun.h"

namespace gptsmith {
namespace {

constexpr double kDefaultSeconds = 180;
constexpr double kMostEpochs = 6;  // Past this, a model that was sized for its data mostly memorises it.

// The reference run: a 124M model on 10B tokens.
constexpr double kReferenceTokens = 9.8e9;  // Once a validation split is taken off.
constexpr double kReferenceBatch = 524288;
constexpr double kReferenceRate = 6e-4;
constexpr double kReferenceWidth = 768;
constexpr int64_t kReferenceWarmup = 715;
constexpr int64_t kReferenceInterval = 250;

constexpr double kLoraRate = 3e-4;  // An adapter starts from nothing, so it wants more than its base would.

double as_real(int64_t value) { return static_cast<double>(value); }

double affordable_flops(double seconds, const Environment& environment) {
  const int workers =
      environment.machine.ranks * (environment.machine.traits.host_memory ? environment.machine.threads : 1);
  return seconds * environment.machine.traits.usual_flops * workers;
}

// `sample` is the size of a sampled softmax, or 0.
double affordable_tokens(ModelConfig model, int64_t context, int64_t sample, double flops,
                         const InputFacts& data) {
  if (sample > 0) model.vocab = std::min(model.vocab, sample);
  double per_token = Transformer(model).training_flops_per_token(context);
  // A forward pass is a third of training's flops, or half of a frozen model's.
  if (data.teacher)
    per_token += Transformer(data.teacher->config.frozen()).training_flops_per_token(context) / 2;
  if (data.has_pairs) per_token *= model.lora ? 1.5 : 4.0 / 3;
  return std::min(flops / per_token, kMostEpochs * as_real(data.train_tokens.value()));
}

int64_t sampled_vocab(const InputFacts& data) { return data.teacher || data.has_pairs ? 0 : data.vocab; }

// A shape with what the user has said of it, as far as that changes its work.
ModelConfig as_asked(ModelConfig shape, const ModelSettings& settings) {
  if (settings.architecture == Architecture::qwen3) shape = shape.as(Architecture::qwen3);
  if (settings.experts && !shape.has_gated_mlp) shape = shape.as(Architecture::llama);
  const int64_t active =
      std::min(settings.active_experts.value_or(kUsualActiveExperts), settings.experts.value_or(1));
  shape.mlp_width = std::min(active * settings.mlp_width.value_or(shape.mlp_width), kMaxMlpWidth);
  return shape;
}

// The largest shape that would see enough tokens for each weight of its linear layers.
void pick_shape(StepSettings& step, bool is_speedrun, double flops, const InputFacts& data) {
  constexpr auto kShapes = std::to_array<ModelConfig>({{2, 2, 64, 64},
                                                       {3, 3, 96, 64},
                                                       {4, 4, 128, 64},
                                                       {4, 3, 192, 128},
                                                       {6, 4, 256, 256},
                                                       {6, 6, 384, 256},
                                                       {8, 8, 512, 512},
                                                       {12, 12, 768, 1024},
                                                       {24, 16, 1024, 1024}});
  ModelSettings& settings = step.model;
  const std::span<const ModelConfig> shapes = is_speedrun ? speedrun_shapes() : kShapes;
  ModelConfig picked = shapes.front();
  for (ModelConfig shape : shapes) {
    shape.vocab = data.vocab;
    shape = as_asked(shape, settings);
    const int64_t sample = step.update.sampled_softmax.value_or(
        is_speedrun ? speedrun_sample(shape.width, sampled_vocab(data)) : 0);
    const double tokens = affordable_tokens(shape, shape.context, sample, flops, data);
    const int64_t in_blocks = parameter_table(shape).count(
        [](const ParameterInfo& parameter) { return parameter.kind == ParameterKind::linear_weight; });
    if (tokens >= (is_speedrun ? kSpeedrunTokensPerWeight : 4) * as_real(in_blocks)) picked = shape;
  }
  settings.layers = picked.layers;
  settings.heads = picked.heads;
  settings.width = picked.width;
  // A conversation must fit in one window, so chat data gets more room.
  const int64_t context = data.has_chat ? std::max<int64_t>(picked.context, 256) : picked.context;
  fill(settings.context, std::clamp<int64_t>(data.train_tokens.value() / 2, 1, context));
}

// Longer runs bear larger batches. The exponent joins the reference run to what suits the smallest models.
int64_t default_windows(const StepConfig& step, std::optional<double> run_tokens,
                        const Environment& environment) {
  double tokens = as_real(environment.machine.traits.useful_tokens * step.lanes);
  if (run_tokens) tokens = kReferenceBatch * std::pow(std::min(1.0, *run_tokens / kReferenceTokens), 0.7);
  if (environment.inputs.pretrained) tokens = std::max(tokens, 4096.0);
  // Muon's update is the work of about four tokens for each channel, whatever the batch, and for every
  // expert.
  const std::optional<ExpertsConfig>& experts = step.model.experts;
  const double sparsity = experts ? as_real(experts->count) / as_real(experts->active) : 1;
  if (step.update.algorithm == Algorithm::muon)
    tokens = std::max(tokens, 16 * sparsity * as_real(step.model.width));
  if (environment.inputs.train_tokens)
    tokens = std::min(tokens, as_real(*environment.inputs.train_tokens) / 8);
  const auto windows = std::bit_floor(static_cast<uint64_t>(std::max(1.0, tokens / as_real(step.context))));
  return round_up(static_cast<int64_t>(windows), step.lanes);
}

void settle_objective(ObjectiveSettings& objective, const ModelSettings& model, const InputFacts& inputs) {
  if (!inputs.has_pairs) {
    // A plan has no data to go by.
    if (inputs.train_tokens || !objective.dpo_beta) objective = {.teacher = objective.teacher};
    return;
  }
  fill(objective.dpo_beta, kUsualDpoBeta);
  if (objective.teacher)
    throw InputError("the data holds preferences, which train by DPO; leave out [[teacher]]");
  if (!model.from && !objective.reference)
    throw InputError(
        "the data holds preferences, and DPO needs a trained model to start from; add [[from=MODEL]]");
}

// A new student takes its teacher's vocabulary, which may have more rows than the tokenizer has tokens.
ModelConfig settle_model(RunRequest& settings, const InputFacts& inputs) {
  ModelSettings& shape = settings.step.model;
  const std::optional<ModelFacts>& teacher = inputs.teacher;
  std::optional<ModelConfig> base;
  if (inputs.pretrained) {
    base = inputs.pretrained->config;
    base->lora.reset();
    base->is_frozen = false;
  }
  const int64_t usual_context = base ? base->usual_context() : default_size().context;
  if (teacher && teacher->config.context < usual_context) fill(shape.context, teacher->config.context);
  const bool follows_teacher =
      teacher && !base && (teacher->config.vocab > inputs.vocab || !inputs.train_tokens);
  const ModelConfig model = shape.settle(base, follows_teacher ? teacher->config.vocab : inputs.vocab);
  if (teacher && teacher->config.vocab != model.vocab) {
    throw InputError("[[teacher]] has a vocabulary of {}, and the model {}; they must share one",
                     teacher->config.vocab, model.vocab);
  }
  if (teacher && teacher->config.context < shape.context)
    throw InputError("[[teacher]] reads only {0} tokens at once; use [[context={0}]]",
                     teacher->config.context);
  return settings.step.lora.settle(model, inputs.pretrained);
}

// A sample as large as the vocabulary is none.
std::optional<int64_t> settle_sample(std::optional<int64_t> size, const StepConfig& step) {
  if (size.value_or(0) == 0 || padded_vocab(*size) >= step.model.vocab) return std::nullopt;
  if (step.teacher || step.dpo_beta) {
    throw InputError("{} needs the whole softmax; use [[sampled-softmax=0]]",
                     step.teacher ? "distillation" : "DPO");
  }
  return padded_vocab(*size);
}

StepConfig resolve_batch(RunRequest& request, const ModelConfig& model, std::optional<double> run_tokens,
                         const Environment& environment) {
  StepSettings& settings = request.step;
  const InputFacts& inputs = environment.inputs;
  StepConfig step{.model = model,
                  .context = request.window_options().context,
                  .seed = static_cast<uint64_t>(settings.seed),
                  .update = settings.update,
                  .frozen_type = {.stored = inputs.pretrained ? inputs.pretrained->dtype : DType::f32,
                                  .is_q8 = settings.lora.base_weights == LoraSettings::BaseWeights::q8},
                  .dpo_beta = request.objective.dpo_beta};
  if (inputs.teacher) {
    step.teacher = inputs.teacher->config.frozen();
    step.teacher_type.stored = inputs.teacher->is_adapter ? DType::f32 : inputs.teacher->dtype;
  }
  step.update.sampled_softmax = settle_sample(settings.update.sampled_softmax, step);
  step.update.algorithm = fill(settings.algorithm, Algorithm::adamw);
  if (environment.machine.traits.int8) {
    // Pretrained models have outliers, which make an int8 forward pass much less exact.
    const auto usual = environment.inputs.pretrained ? ForwardPrecision::int16 : ForwardPrecision::int8;
    step.int8_forward = fill(settings.forward, usual) == ForwardPrecision::int8;
  }
  step.lanes = fill(settings.lanes, environment.machine.ranks);
  const std::optional<int64_t>& micro_batch = settings.memory.micro_batch;
  const int64_t windows =
      micro_batch ? *micro_batch * step.lanes : default_windows(step, run_tokens, environment);
  if (step.dpo_beta && settings.batch_tokens && *settings.batch_tokens % step.sequence_length() == 0)
    settings.batch_tokens = round_up(*settings.batch_tokens, step.context);  // A pair is two sequences.
  const int64_t tokens = fill(settings.batch_tokens, windows * step.context);
  if (tokens % step.context != 0) {
    throw InputError("[[batch-tokens]] is {}, which is not a multiple of the context, {}; try {}", tokens,
                     step.context, round_up(tokens, step.context));
  }
  step.windows = tokens / step.context;
  if (step.windows < step.lanes) {
    throw InputError(
        "[[batch-tokens={}]] does not make a sequence for each of {} lanes; use at least {}, or fewer "
        "[[lanes]]",
        tokens, step.lanes, step.lanes * step.context);
  }
  return step;
}

// The run's length in tokens, unless it is given in steps or depends on data that is not at hand.
std::optional<double> wanted_tokens(const RunRequest& settings, const ModelConfig& model, bool is_timed,
                                    const Environment& environment) {
  const LengthSettings& length = settings.length;
  const InputFacts& data = environment.inputs;
  if (length.tokens) return as_real(*length.tokens);
  if (length.steps || !data.train_tokens) return std::nullopt;
  if (!length.epochs && is_timed) {
    const double flops = affordable_flops(length.seconds.value_or(kDefaultSeconds), environment);
    return affordable_tokens(model, settings.step.model.context.value(),
                             settings.step.update.sampled_softmax.value_or(0), flops, data);
  }
  return length.epochs.value_or(data.is_all_chat && !data.has_pairs ? 2 : 1) * as_real(*data.train_tokens);
}

void resolve_rate(RateSettings& rate, int64_t steps, const StepConfig& step, bool is_pretrained) {
  const bool is_muon = step.update.algorithm == Algorithm::muon;
  const double peak = fill(rate.peak, default_peak_rate(step, is_pretrained));
  if (fill(rate.floor, parse_number(fmt::format("{:.12g}", peak / 10))) > peak) {
    throw InputError(
        "[[min-lr]] is {}, which is above [[lr={}]]. If it comes from [[config]] or the stored run, add "
        "[[min-lr={:.3g}]]",
        *rate.floor, peak, peak / 10);
  }
  // From scratch, AdamW never makes up for a hasty start.
  fill(rate.warmup, std::min(kReferenceWarmup, steps / (is_muon || is_pretrained ? 20 : 4)));
  if (rate.schedule == Schedule::Kind::wsd) {
    fill(rate.decay_steps, divide_up(steps, 5));
  } else if (rate.decay_steps > 0) {
    throw InputError(
        "[[decay-steps]] applies only to [[schedule=wsd]]. If a [[config]] file sets it, add "
        "[[decay-steps=0]]");
  }
}

void resolve_watch(WatchSettings& watch, int64_t steps, const StepConfig& step, bool wants_curve) {
  // Scoring a token is a third of the work of training on it.
  const double scoring_flops = Transformer(step.model).training_flops_per_token(step.context) / 3;
  const double in_a_second = std::min(2.5e11 / scoring_flops, 2.5e5);
  const double step_tokens = as_real(step.tokens());
  const auto dearness =
      std::llround(3 * scoring_flops / step.flops_per_token());  // It takes the whole softmax.
  // A short run gets ten validations, each of which takes a hundredth of its time.
  if (wants_curve && steps < 10 * kReferenceInterval && !watch.eval_every && !watch.eval_tokens) {
    watch.eval_every = divide_up(steps, 10);
    const double affordable = 0.03 * as_real(steps) * step_tokens / as_real(dearness);
    fill(watch.eval_tokens,
         std::max(as_real(16 * step.context), std::min(affordable, std::max(in_a_second, 20 * step_tokens))));
  }
  const int64_t tokens =
      fill(watch.eval_tokens, std::max({in_a_second, as_real(step.context * (step.dpo_beta ? 16 : 1)),
                                        std::min(20.0, as_real(steps) / 64) * step_tokens}));
  // Often enough to draw a curve, but for at most a tenth of the time.
  const int64_t affordable =
      round_up(divide_up(10 * std::min<int64_t>(tokens, 1e15), 3 * step.tokens()) * dearness, 50);
  fill(watch.eval_every, std::max(affordable, std::min(kReferenceInterval, round_up(steps / 5, 50))));
  fill(watch.sample_every, std::max(kReferenceInterval, *watch.eval_every));
}

// Writes every choice into the settings.
StepConfig settle(RunRequest& settings, Environment environment) {
  InputFacts& inputs = environment.inputs;
  settle_objective(settings.objective, settings.step.model, inputs);
  const std::optional<int64_t> context = settings.step.model.context;
  if (inputs.epoch_tokens && (context || inputs.pretrained))
    inputs.train_tokens = inputs.epoch_tokens(context ? *context : inputs.pretrained->config.usual_context());
  LengthSettings& length = settings.length;
  const bool picks_shape = !settings.step.model.names_a_shape() && environment.inputs.train_tokens;
  const bool is_speedrun = picks_shape && settings.step.model.architecture == Architecture::qwen3;
  if (picks_shape) {
    fill(settings.step.algorithm, Algorithm::muon);
    pick_shape(settings.step, is_speedrun,
               affordable_flops(length.seconds.value_or(kDefaultSeconds), environment), environment.inputs);
    if (inputs.teacher && !context)
      settings.step.model.context = std::min(*settings.step.model.context, inputs.teacher->config.context);
  }
  if (is_speedrun) choose_speedrun_methods(settings, sampled_vocab(inputs));
  const ModelConfig model = settle_model(settings, inputs);
  const bool is_timed = (picks_shape || length.seconds) && !length.steps && !length.tokens && !length.epochs;
  const auto run_tokens = wanted_tokens(settings, model, is_timed, environment);
  StepConfig step = resolve_batch(settings, model, run_tokens, environment);

  const double wanted_steps = run_tokens.value_or(0) / as_real(step.tokens());
  if (!length.steps && wanted_steps > kMostSteps && (length.tokens || length.epochs)) {
    const char* const setting = length.tokens ? "tokens" : "epochs";
    throw InputError("{} asks for {:.3g} steps of {} tokens, and the limit is {}", spell_setting(setting),
                     wanted_steps, format_count(step.tokens()), format_count(kMostSteps))
        .about(setting);
  }
  const int64_t steps = fill(length.steps, std::clamp(wanted_steps, 1.0, as_real(kMostSteps)));
  length.epochs.reset();
  length.tokens.reset();
  if (is_speedrun) choose_speedrun_schedule(settings);
  resolve_rate(settings.rate, steps, step, environment.inputs.pretrained.has_value());
  // Patience and tasks count in validations, so more of those would change the run or its length.
  resolve_watch(settings.watch, steps, step,
                is_timed && settings.guards.patience == 0 && settings.watch.eval_tasks.empty());
  return step;
}

WatchConfig watch_config(const WatchSettings& watch, const InputFacts& inputs) {
  return {.eval_every = watch.eval_every.value(),
          .eval_tokens = watch.eval_tokens.value(),
          .tasks = watch.eval_tasks,
          .task_every = watch.eval_task_every.value_or(*watch.eval_every),
          .task_limit = watch.eval_task_limit.value_or(0),
          .sample_every = watch.sample_every.value(),
          .sample_prompt = watch.sample_prompt,
          .sample_tokens = watch.sample_tokens,
          .samples = watch.samples,
          .samples_reply = inputs.has_chat};
}

}  // namespace

double default_peak_rate(const StepConfig& step, bool is_pretrained) {
  const double narrowness = kReferenceWidth / as_real(step.model.width);
  const double fresh = std::min(3e-3, kReferenceRate * std::pow(narrowness, narrowness > 1 ? 1 : 1.5));
  double wanted = is_pretrained ? fresh / 6 : fresh * (step.update.algorithm == Algorithm::muon ? 4 : 1);
  if (step.model.lora) wanted = kLoraRate;
  if (step.dpo_beta) wanted /= 10;  // Its loss sums over a reply's tokens, and is soon driven to 0.
  return parse_number(fmt::format("{:.3g}", wanted));  // Three digits keep the stored setting readable.
}

RunConfig resolve(RunRequest request, const Environment& environment) {
  if (environment.machine.precision != Precision::automatic)
    request.step.device.precision = environment.machine.precision;
  // An epoch's length depends on the context, and must come out the same when the request is repeated.
  if (request.length.epochs && !request.step.model.context) {
    RunRequest trial = request;
    request.step.model.context = settle(trial, environment).sequence_length();
  }
  std::erase(request.watch.eval_tasks, "none");
  const StepConfig step = settle(request, environment);
  const Schedule schedule = request.schedule();
  return {.out = request.out.value_or(""),
          .from = request.step.model.from.value_or(""),
          .step = step,
          .schedule = schedule,
          .last_step = std::min(schedule.steps, request.length.stop_at.value_or(schedule.steps)),
          .windows = request.window_options(),
          .watch = watch_config(request.watch, environment.inputs),
          .saving = request.saving,
          .guards = request.guards,
          .layout = layout_request(request.step.memory, step),
          .settled = request};
}

}  // namespace gptsmith
