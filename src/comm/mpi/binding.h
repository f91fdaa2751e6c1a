// Unasked, Open MPI binds each rank to one core or one socket, which would leave most of a threaded rank's
// cores idle. That is undone. A binding that the user or a scheduler asked for stands.
#pragma once

namespace gptsmith {

// Whether this process can see a request for a binding. Only the ranks on mpirun's own host may be able to.
bool sees_binding_request();

// Takes all the cores that the launcher has, if that is Open MPI's.
void undo_default_binding();

}  // namespace gptsmith
