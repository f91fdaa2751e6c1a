// The files that downloads are written to. On Lustre, GPFS and some NFS mounts a lock excludes nobody, so
// each process has a file of its own, and never writes to another's.
#pragma once

#include "io/file.h"

namespace gptsmith {

// A new file beside `target`, open for appending. If it `continues`, it starts as a copy of the longest that
// other processes have, whether or not they are still at work.
File start_unfinished_file(const Path& target, bool continues);

// Once `target` is whole.
void remove_unfinished_files(const Path& target);

}  // namespace gptsmith
