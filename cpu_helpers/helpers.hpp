#pragma once

// What the CPU helpers share. Their table is in CMakeLists.txt.

#include <memory>

#include "cpu_helpers/kernels.hpp"
#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::cpu {

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const InstructionSet& set);
std::unique_ptr<Helper> make_transpose(const ConversionRequest& request, const InstructionSet& set);
std::unique_ptr<UpdateKernel> make_update_kernel(const InstructionSet& set);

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
