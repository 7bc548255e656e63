#pragma once

// The factories in the CPU back end's table, and what they share.

#include <memory>

#include "cpu_helpers/kernels.hpp"
#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::cpu {

HelperChoice make_activation(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_add(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_assembly(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_batch_norm(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_conv2d(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_dense(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_dropout(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_global_pool(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_loss(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_lrn(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_output(const HelperRequest& request, const InstructionSet& set);
HelperChoice make_pool2d(const HelperRequest& request, const InstructionSet& set);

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
