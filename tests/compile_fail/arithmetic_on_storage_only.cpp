// StorageOnlyElement

#include <reprise/ops.hpp>

namespace rp = reprise;

auto twice(const rp::Tensor<rp::float8_e4m3fn, rp::cpu>& x) { return x + x; }
