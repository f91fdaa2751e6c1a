#pragma once

#include "ops/backend.h"

namespace gptsmith::cpu {

// Memory straight from the system, in huge pages if it grants them.
DeviceMemory allocate_pages(int64_t bytes);

}  // namespace gptsmith::cpu
