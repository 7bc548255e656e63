#include "nn/runtime/probe.hpp"

#include "core/threads.hpp"

namespace lamina {
namespace {

/// Rewrites a batch on the host in the other layout, which is `wanted`.
void change_layout(const Plan& plan, const Shape& example, const void* from, Layout wanted,
                   void* to) {
  const Index rows = wanted == Layout::nchw ? pixels_of(example) : example[0];
  const Index columns = example.elements() / rows;
  const Blocks strips(rows, 16);  // few enough rows to stay in the cache
  with_float_type(plan.dtype, [&]<class T>() {
    parallel_for(plan.threads, plan.key.batch, Denormals::keep, [&](Index n, int /*worker*/) {
      const T* source = static_cast<const T*>(from) + n * rows * columns;
      T* result = static_cast<T*>(to) + n * rows * columns;
      for (Index i = 0; i < strips.count(); ++i) {
        const Range strip = strips[i];
        for (Index c = 0; c < columns; ++c) {
          for (Index r = strip.begin; r < strip.end; ++r) {
            result[c * rows + r] = source[r * columns + c];
          }
        }
      }
    });
  });
}

}  // namespace

void read_value(const Plan& plan, Index value, const void* memory, Tensor& result) {
  const Value& stored = plan.values[value];
  const Device& device = stored.backend->device();
  result.resize(stored.example.batched(plan.key.batch), plan.dtype);
  const std::span<std::byte> bytes = result.bytes();
  if (stored.layout == Layout::nchw) {
    device.download(bytes.data(), memory, bytes.size());
    return;
  }
  const Buffer staging(host_device(), &device == &host_device() ? 0 : bytes.size());
  if (staging.size() > 0) device.download(staging.data(), memory, bytes.size());
  change_layout(plan, stored.example, staging.size() > 0 ? staging.data() : memory, Layout::nchw,
                bytes.data());
}

Tensor read_value(const Plan& plan, Index value, const void* memory) {
  Tensor result;
  read_value(plan, value, memory, result);
  return result;
}

void write_value(const Plan& plan, Index value, TensorView source, void* memory) {
  const Value& stored = plan.values[value];
  const Device& device = stored.backend->device();
  Tensor cast;
  if (source.dtype() != plan.dtype) source = cast = Tensor(source, plan.dtype);
  const std::span<const std::byte> bytes = source.bytes();
  if (stored.layout == Layout::nchw) {
    device.upload(memory, bytes.data(), bytes.size());
    return;
  }
  const Buffer staging(host_device(), &device == &host_device() ? 0 : bytes.size());
  change_layout(plan, stored.example, bytes.data(), Layout::nhwc,
                staging.size() > 0 ? staging.data() : memory);
  if (staging.size() > 0) device.upload(memory, staging.data(), bytes.size());
}

}  // namespace lamina
