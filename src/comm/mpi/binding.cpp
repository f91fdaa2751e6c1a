#include "comm/mpi/binding.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "platform/machine.h"
#include "platform/processes.h"

namespace gptsmith {

// Open MPI 4 turns its flags into variables. Version 5 does not, so they are read from its command line.
bool sees_binding_request() {
  for (const char* name : {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                           "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_orte_rankfile",
                           "PRTE_MCA_hwloc_default_binding_policy", "PRTE_MCA_hwloc_default_cpu_list"}) {
    if (!environment(name).empty()) return true;
  }
  const std::string mapping = environment("PRTE_MCA_rmaps_default_mapping_policy");
  if (!mapping.empty() && !mapping.starts_with(':')) return true;

  constexpr auto kFlags =
      std::to_array<std::string_view>({"-bind-to", "-map-by", "-cpu-set", "-cpu-list", "-rankfile"});
  const std::vector<std::string> words = arguments_of(getppid());
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string_view flag = std::string_view(word).substr(word.starts_with("--") ? 1 : 0);
    if (std::ranges::none_of(kFlags, [&](std::string_view known) { return flag.starts_with(known); }))
      continue;
    // A value such as :oversubscribe only qualifies the default.
    const bool is_qualifier = i + 1 < words.size() && words[i + 1].starts_with(':');
    if (!is_qualifier && word.find("=:") == std::string::npos) return true;
  }
  return false;
}

void undo_default_binding() {
  if (environment("OMPI_MCA_orte_bound_at_launch").empty() && environment("PRTE_LAUNCHED").empty()) return;
  take_processors_of(getppid());
}

}  // namespace gptsmith
