// gptsmith._core. Text crosses as bytes both ways, because paths and models' output need not be UTF-8.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "core/printable.h"
#include "formats/tensor_names.h"
#include "python/core/calls.h"
#include "runtime/devices.h"

namespace gptsmith::python {
namespace {

namespace nb = nanobind;

using RawKeywords = std::map<std::string, std::vector<nb::bytes>>;
using Array = nb::ndarray<nb::numpy, float>;
using ReadOnlyArray = nb::ndarray<nb::numpy, const float>;

std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
nb::bytes bytes_from(std::string_view text) { return nb::bytes(text.data(), text.size()); }

std::vector<std::string> texts_of(const std::vector<nb::bytes>& list) {
  std::vector<std::string> texts(list.size());
  std::ranges::transform(list, texts.begin(), text_of);
  return texts;
}

Keywords keywords_of(const RawKeywords& raw) {
  Keywords keywords;
  for (const auto& [keyword, values] : raw) keywords[keyword] = texts_of(values);
  return keywords;
}

// `work` must touch no Python object.
template <typename Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

template <typename Result>
Result owning_array(std::vector<float> values, const std::vector<size_t>& shape) {
  auto held = std::make_unique<std::vector<float>>(std::move(values));
  held->reserve(1);  // Even an empty array needs an address.
  float* const data = held->data();
  const nb::capsule owner(held.release(), [](void* vector) noexcept {
    const std::unique_ptr<std::vector<float>> freed(static_cast<std::vector<float>*>(vector));
  });
  return Result(data, shape.size(), shape.data(), owner);
}

void translate_error(const std::exception_ptr& failure, void* /*payload*/) {
  const auto raise = [](const char* name, const Error& error) {
    const nb::object type = nb::module_::import_("gptsmith._errors").attr(name);
    const nb::object exception = type(printable(error.what()), printable(keyword_of(error.setting())));
    PyErr_SetObject(type.ptr(), exception.ptr());
  };
  try {
    std::rethrow_exception(failure);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const Error& error) {
    raise("Error", error);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    raise("Error", Error("{}", error.what()));
  }
}

// For each command, its summary and settings.
nb::dict describe_commands() {
  Channel speller;
  const EventScope scope(speller);
  nb::dict commands;
  for (const Command& command : module_commands()) {
    nb::list settings;
    for_each_flag(command, [&](const Setting& setting) {
      constexpr auto kForms = std::to_array({"number", "text", "toggle", "list"});
      settings.append(nb::make_tuple(keyword_of(setting.name), kForms.at(static_cast<size_t>(setting.form)),
                                     is_positional(setting), spell_settings_in(setting.help),
                                     setting.placeholder, setting.values()));
    });
    commands[std::string(command.name).c_str()] = nb::make_tuple(std::string(command.summary), settings);
  }
  return commands;
}

// Views where the model holds f32 on the host, and otherwise copies in f32.
nb::dict tensors_of(const nb::object& owner) {
  const LoadedModel& model = nb::cast<const SharedModel&>(owner).weights();
  nb::dict tensors;
  for (const ParameterInfo& parameter : model.table().entries()) {
    const ConstTensor held = model.weight_on_host(parameter);
    for (int64_t first = 0; const FileTensor& part : model.files().tensor(parameter).parts) {
      const std::vector<size_t> shape(part.stored.shape.begin(), part.stored.shape.end());
      const std::string name = printable(part.stored.name);
      if (held && held.dtype == DType::f32) {
        tensors[name.c_str()] = ReadOnlyArray(held.as<float>() + first, shape.size(), shape.data(), owner);
      } else {
        std::vector<float> values(part.stored.count());
        without_gil([&] { part.read(0, host_tensor(values)); });
        tensors[name.c_str()] = owning_array<ReadOnlyArray>(std::move(values), shape);
      }
      first += part.stored.count();
    }
  }
  return tensors;
}

template <TokenMatrix (*kRead)(LoadedModel&, std::string_view)>
Array read_matrix(SharedModel& shared, Channel& channel, const nb::bytes& raw) {
  const std::string text = text_of(raw);
  TokenMatrix matrix = without_gil(
      [&] { return shared.use(channel, [&](LoadedModel& model) { return kRead(model, text); }); });
  return owning_array<Array>(std::move(matrix.values),
                             {static_cast<size_t>(matrix.rows), static_cast<size_t>(matrix.columns)});
}

void bind_channel(nb::module_& module) {
  nb::class_<Channel>(module, "Channel")
      .def(nb::init<>())
      .def("cancel", &Channel::cancel)
      .def("request_save", [](Channel& channel) { channel.interrupts().request_save(); })
      .def("end", [](Channel& channel) { channel.post("end", ""); })
      .def("take", [](Channel& channel, double seconds) {
        nb::list events;
        for (const Channel::Event& event : without_gil([&] { return channel.take(seconds); }))
          events.append(nb::make_tuple(event.kind, bytes_from(event.text)));
        return events;
      });
}

void bind_training(nb::module_& module) {
  nb::class_<Training>(module, "Training")
      .def(nb::init<std::shared_ptr<Channel>>())
      .def("open",
           [](Training& training, const RawKeywords& raw) {
             without_gil([&, keywords = keywords_of(raw)] { training.open(keywords); });
           })
      .def("step",
           [](Training& training) -> nb::object {
             const std::optional<StepReport> report = without_gil([&] { return training.step(); });
             if (!report) return nb::none();
             return nb::make_tuple(report->step, report->stats.loss, report->rate, report->stats.norm,
                                   report->tokens_per_s);
           })
      .def("take_all_steps",
           [](Training& training) {
             const nb::gil_scoped_release released;
             while (training.step()) {
             }
           })
      .def("finish", [](Training& training) { return without_gil([&] { return training.finish(); }); });
}

void bind_model(nb::module_& module) {
  module.def("load",
             [](const std::shared_ptr<Channel>& channel, const nb::bytes& name, const RawKeywords& raw) {
               return without_gil([&, text = text_of(name), keywords = keywords_of(raw)] {
                 return std::make_unique<SharedModel>(channel, text, keywords);
               });
             });
  nb::class_<SharedModel>(module, "Model")
      .def("generate",
           [](SharedModel& model, Channel& channel, const nb::bytes& prompt, const RawKeywords& raw) {
             return bytes_from(without_gil([&, text = text_of(prompt), keywords = keywords_of(raw)] {
               return model.generate(channel, text, keywords);
             }));
           })
      .def("chat",
           [](SharedModel& model, Channel& channel, const std::vector<std::pair<nb::bytes, nb::bytes>>& turns,
              const RawKeywords& raw) {
             std::vector<std::pair<std::string, std::string>> messages;
             messages.reserve(turns.size());
             for (const auto& [role, content] : turns) messages.emplace_back(text_of(role), text_of(content));
             return bytes_from(without_gil(
                 [&, keywords = keywords_of(raw)] { return model.chat(channel, messages, keywords); }));
           })
      .def("score",
           [](SharedModel& shared, Channel& channel, const nb::bytes& raw) {
             std::vector<float> logprobs = without_gil([&, text = text_of(raw)] {
               return shared.use(channel,
                                 [&](LoadedModel& model) { return score_text(model, text).logprobs; });
             });
             const size_t count = logprobs.size();
             return owning_array<Array>(std::move(logprobs), {count});
           })
      .def("logits", read_matrix<logits_of>)
      .def("hidden_states", read_matrix<hidden_states_of>)
      .def("tensors", tensors_of)
      .def("describe",
           [](const SharedModel& model) { return describe_model(model.weights().files().config()); });
}

void bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Objects that a notebook still holds at its end are no fault.
  nb::register_exception_translator(translate_error);
  module.attr("version") = std::string(library_version());
  bind_channel(module);
  module.def("commands", describe_commands);
  module.def("run_command", [](Channel& channel, const std::string& name, const RawKeywords& raw,
                               const std::vector<nb::bytes>& messages) {
    return bytes_from(without_gil([&, keywords = keywords_of(raw), texts = texts_of(messages)] {
      return run_command(channel, name, keywords, texts);
    }));
  });
  bind_training(module);
  bind_model(module);
}

}  // namespace
}  // namespace gptsmith::python

NB_MODULE(_core, module) { gptsmith::python::bind(module); }  // NOLINT: the macro is nanobind's.
