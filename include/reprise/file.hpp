#pragma once

// Brings `Bundle` and `merge`, and makes `save`, `load` and `clone` of an `Executable` usable. It
// is a header of its own because, unless the program links reprise::compiled, it brings in
// nlohmann_json, which nvcc is slow to compile.

#include <reprise/bundle.hpp>
#include <reprise/detail/api/files.hpp>
#include <reprise/executable.hpp>
#include <reprise/merge.hpp>
#include <reprise/saved_file.hpp>
