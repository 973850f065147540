// float8_e8m0fnu has no zero

#include <reprise/tensor.hpp>

namespace rp = reprise;

auto scales = rp::zeros<rp::float8_e8m0fnu, rp::cpu>({1});
