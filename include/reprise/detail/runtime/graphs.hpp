#pragma once

// Includes the definition of each back end's `Graphs`, which the back end only declares.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cpu/graphs.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/graphs.hpp>
#endif
