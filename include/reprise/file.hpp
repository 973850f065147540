#pragma once

// Makes `Executable::save` and `Executable::load` usable. It is a header of its own because, unless
// the program links reprise::compiled, it brings in nlohmann_json, which nvcc is slow to compile.

#include <reprise/detail/api/files.hpp>
#include <reprise/executable.hpp>
#include <reprise/saved_file.hpp>
