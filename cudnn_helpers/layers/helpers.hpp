#pragma once

// What the helpers share. Their table is in CMakeLists.txt, and a factory declines a layer by
// throwing Unsupported. Most take their input in the layout in which it arrives.

#include <memory>

#include <lamina/cudnn_options.hpp>
#include "cudnn_helpers/runtime/descriptors.hpp"
#include "cudnn_helpers/runtime/gpu.hpp"
#include "layers/contract/backend.hpp"
#include "layers/contract/layer.hpp"

namespace lamina::cudnn {

struct Context {
  const Gpu& gpu;
  CudnnOptions options;
  /// Of a float32 network's activations, and of the operands of its products.
  Storage storage = Storage::full;

  [[nodiscard]] Storage storage_of(DType dtype) const {
    return dtype == DType::float32 ? storage : Storage::full;
  }
  /// Whether a float32 network's products may run on them.
  [[nodiscard]] bool allows_tensor_cores() const {
    return options.tf32 || storage != Storage::full;
  }
  [[nodiscard]] bool uses_tf32(DType dtype) const {
    return options.tf32 && dtype == DType::float32 && storage == Storage::full;
  }
};

/// The base of the cuDNN helpers. It holds the lock on the GPU's queue for the length of each call.
template <class T>
class GpuHelper : public Helper {
 public:
  /// Its inputs and its output start with this layout, and the context's storage.
  GpuHelper(const Context& context, DType dtype, Layout layout) : gpu_(context.gpu) {
    needs_.input_layout = needs_.output_layout = layout;
    needs_.input_storage = needs_.output_storage = context.storage_of(dtype);
    needs_.algorithm = "own kernel";
  }

  void run_forward(const StepMemory& memory) const final {
    forward(LockedQueue(gpu_), Operands<T>(memory));
  }
  void run_backward(const StepMemory& memory) const final {
    backward(LockedQueue(gpu_), Operands<T>(memory));
  }

 private:
  virtual void forward(const LockedQueue& queue, Operands<T> step) const = 0;
  virtual void backward(const LockedQueue& queue, Operands<T> step) const = 0;

  const Gpu& gpu_;
};

[[nodiscard]] inline Index output_values(const HelperRequest& request) {
  return request.layer->output_shape.batched(request.batch).elements();
}

[[nodiscard]] Grid grid_of(const Shape& batch, DType dtype, Layout layout, Storage storage);
/// In the form that `needs` gives.
[[nodiscard]] Grid output_grid(const HelperRequest& request, const Requirements& needs);

/// `on_gpu` is the GPU's copy of the lengths that `lengths` starts from.
[[nodiscard]] inline GpuLengths gpu_lengths(const Lengths& lengths, const Index* on_gpu) {
  return {lengths.are_full() ? nullptr : on_gpu, lengths.map, static_cast<Position>(lengths.steps)};
}
/// Those of the layer's input.
template <class T>
[[nodiscard]] GpuLengths gpu_lengths(const Layer& layer, Operands<T> step) {
  return gpu_lengths(input_lengths(layer, step.lengths()), step.device_lengths());
}

/// Room for values in any storage.
[[nodiscard]] inline Slot<std::byte> stored_slot(std::size_t& total_bytes, Index values,
                                                 DType dtype, Storage storage) {
  return {total_bytes, static_cast<Index>(bytes_of(values, dtype, storage))};
}

/// What has an entry of its own in a layer's sums and tables. A plane is one example's channel.
enum class Entries { channels, planes };

[[nodiscard]] inline Index segments_of(const HelperRequest& request, Entries entries) {
  return entries == Entries::planes ? request.batch : 1;
}

/// Scratch memory for the sums over each channel of each segment of a grid.
class ColumnSums {
 public:
  ColumnSums() = default;
  ColumnSums(const Grid& grid, ScratchBytes& scratch_bytes, Index segments = 1);

  [[nodiscard]] ColumnWalk in(Scratch scratch) const {
    return {grid_, {sums_.in(scratch), parts_}, segments_};
  }
  [[nodiscard]] Index entries() const { return Index{segments_} * grid_.channels; }
  /// For a ChannelMap with the same entries.
  [[nodiscard]] Position segment() const { return segments_ == 1 ? 0 : grid_.size() / segments_; }

 private:
  Grid grid_{};
  Position segments_ = 1;
  Position parts_ = 0;
  Slot<SumPair> sums_;
};

[[nodiscard]] std::unique_ptr<Helper> make_fork(const ConversionRequest& request,
                                                const Context& context);
[[nodiscard]] std::unique_ptr<Helper> make_conversion(const ConversionRequest& request,
                                                      const Context& context);
void clear_padding(const PaddedValue& value, const Context& context);

}  // namespace lamina::cudnn
