// All that a report shows of one run.
#pragma once

#include "report/run_history.h"
#include "report/start_record.h"

namespace gptsmith {

struct RunView {
  // Reads the settings and the starts. Throws InputError if the folder holds no run.
  RunView(const Path& run, RunHistory log);

  std::string setting(const std::string& key) const { return settings.contains(key) ? settings.at(key) : ""; }

  Path folder;
  std::string name;
  std::string colour;
  RunHistory history;
  std::map<std::string, std::string> settings;
  std::vector<StartRecord> starts;
};

}  // namespace gptsmith
