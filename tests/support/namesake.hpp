#pragma once

namespace reprise::test {

using StoreKernel = void (*)(int*);

/// A `static` kernel called `namesake`, in an object of its own. It stores 22.
StoreKernel other_namesake();

}  // namespace reprise::test
