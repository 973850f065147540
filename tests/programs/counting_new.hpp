#pragma once

#include <cstddef>

namespace reprise::test {

/// How often this thread has called `operator new`, in a program that links counting_new.cpp.
std::size_t heap_allocations() noexcept;

}  // namespace reprise::test
