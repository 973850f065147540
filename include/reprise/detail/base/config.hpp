#pragma once

// The inline namespace of every name. It changes with each minor version, so that two releases in
// one process share no statics.
#define REPRISE_ABI v0_2

// REPRISE_WITH_CUDA must be the same in the whole program. The CMake target defines it; without
// CMake, it is 1 if the toolkit's headers are found.
#ifndef REPRISE_WITH_CUDA

#if __has_include(<cuda_runtime_api.h>)
#define REPRISE_WITH_CUDA 1
#else
#define REPRISE_WITH_CUDA 0
#endif
#endif

// Adds NVTX ranges around compiling, saving, loading and calls. It too must be the same in the
// whole program.
#ifndef REPRISE_WITH_NVTX
#define REPRISE_WITH_NVTX 0
#endif

// The target reprise::compiled sets this to 1. Public headers then only declare the entry points
// of the engine, and src/ defines them.
#ifndef REPRISE_COMPILED
#define REPRISE_COMPILED 0
#endif

// Marks an entry point that is not a template.
#if REPRISE_COMPILED
#define REPRISE_DETAIL_ENTRY
#else
#define REPRISE_DETAIL_ENTRY inline
#endif

/// Marks a function that runs on both tags.
#ifdef __CUDACC__
#define REPRISE_HOST_DEVICE __host__ __device__
#else
#define REPRISE_HOST_DEVICE
#endif

// Marks what must have a single copy in the process, even when shared libraries hide their symbols:
// exception types, and each function that holds a static.
#define REPRISE_DETAIL_VISIBLE __attribute__((visibility("default")))

// Names a variable that registers something. The second step lets __COUNTER__ expand first.
#define REPRISE_DETAIL_PASTE(a, b) a##b
#define REPRISE_DETAIL_UNIQUE(prefix, number) REPRISE_DETAIL_PASTE(prefix, number)

// The namespace reprise::detail, as it stands in a mangled name.
#define REPRISE_DETAIL_MANGLED "7reprise4v0_26detail"
