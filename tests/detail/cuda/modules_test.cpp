#include "support/devices.hpp"

#if REPRISE_WITH_CUDA

#include <reprise/detail/cuda/modules.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "detail/format/files.hpp"

TEST_CASE("copies of a kernel are twins unless it reaches a variable", "[capture]") {
  using namespace format_test;
  test::require_device();
  if (get_device_capability().major != 9) REPRISE_SKIP("the cubin is for sm_90");
  init();
  const std::string cubin = text_of(REPRISE_TEST_CUBINS "reach_sm_90.cubin");
  const Code code{{{std::make_shared<const Bytes>(raw(cubin).begin(), raw(cubin).end())}},
                  {{0, "plain"}, {0, "counts"}, {0, "keys"}}};
  const LoadedCode first = rp::detail::cuda::Modules::load_code(code);
  const LoadedCode second = rp::detail::cuda::Modules::load_code(code);
  const auto twin_of = [&](std::size_t i) {
    return rp::detail::cuda::Modules::find_twin(first.kernels, second.kernels[i]);
  };
  CHECK(twin_of(0) == first.kernels[0]);
  CHECK_FALSE(twin_of(1));
  CHECK_FALSE(twin_of(2));
}

#endif
