#pragma once

// What the CPU helpers share. Their table is in CMakeLists.txt.

#include <cmath>
#include <functional>
#include <memory>
#include <numeric>

#include "cpu_helpers/kernels.hpp"
#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"
#include "optim/update_kernel.hpp"

namespace lamina::cpu {

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const InstructionSet& set);
std::unique_ptr<Helper> make_transpose(const ConversionRequest& request, const InstructionSet& set);
std::unique_ptr<UpdateKernel> make_update_kernel(const InstructionSet& set);
std::unique_ptr<MatrixUpdate> make_muon_update(const FlatParameters& matrices,
                                               const InstructionSet& set);

/// For gradients that explode, whose squares may overflow T.
template <class T>
[[nodiscard]] double sum_of_squares(const Kernels<T>& kernels, const T* values, Index count) {
  const T sum = kernels.sum_of_squares(values, count);
  if (!std::isinf(sum)) return sum;
  return std::inner_product(values, values + count, values, 0.0, std::plus{},
                            std::multiplies<double>{});
}

/// The base of the helpers that read and write channels-last.
template <class T>
class ChannelsLastHelper : public TypedHelper<T> {
 protected:
  explicit ChannelsLastHelper(const InstructionSet& set) : kernels_(set.kernels<T>()) {
    this->needs_.input_layout = Layout::nhwc;
    this->needs_.output_layout = Layout::nhwc;
  }

  const Kernels<T>& kernels_;
};

}  // namespace lamina::cpu
