#pragma once

// The main header: devices, streams, tensors, executables and files, for any C++20 compiler.
// Kernels are in launch.hpp, ops.hpp and blas.hpp. A program that saves also needs recorder.hpp.

#include <reprise/adopt.hpp>
#include <reprise/any_input_info.hpp>
#include <reprise/any_tensor.hpp>
#include <reprise/arg.hpp>
#include <reprise/bundle.hpp>
#include <reprise/compile.hpp>
#include <reprise/concepts.hpp>
#include <reprise/control.hpp>
#include <reprise/copy.hpp>
#include <reprise/device.hpp>
#include <reprise/event.hpp>
#include <reprise/executable.hpp>
#include <reprise/file.hpp>
#include <reprise/input_info.hpp>
#include <reprise/memory.hpp>
#include <reprise/merge.hpp>
#include <reprise/outputs.hpp>
#include <reprise/pinned_buffer.hpp>
#include <reprise/random.hpp>
#include <reprise/saved_file.hpp>
#include <reprise/stream.hpp>
#include <reprise/tensor.hpp>
