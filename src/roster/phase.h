#pragma once

#include "multiproc/roster/roster.h"

namespace multiproc::roster {

/// Sets the state, the phase and what explains them, in a roster that has its engines and its memory.
void FindPhase(const Facts& facts, const EngineCensus& census, Roster& roster);

}  // namespace multiproc::roster
