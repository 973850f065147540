#pragma once

// Completes each back end's `Graphs`.

#include <reprise/detail/base/config.hpp>
#include <reprise/detail/cpu/graphs.hpp>

#if REPRISE_WITH_CUDA
#include <reprise/detail/cuda/graphs.hpp>
#endif
