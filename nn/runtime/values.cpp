#include "nn/runtime/values.hpp"

#include "core/threads.hpp"

namespace lamina {
namespace {

/// Rewrites a batch on the host in the other layout, which is `wanted`.
void change_layout(const Value& value, const void* from, Layout wanted, void* to, int threads) {
  const Shape example = value.shape.example();
  const Index rows = wanted == Layout::nchw ? pixels_of(example) : example[0];
  const Index columns = example.elements() / rows;
  const Blocks strips(rows, 16);  // few enough rows to stay in the cache
  with_type(value.dtype, [&]<class T>() {
    parallel_for(threads, value.shape[0], Denormals::keep, [&](Index n, int /*worker*/) {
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

/// Room on the host for a value that lies elsewhere, and none for one that is there already.
Buffer staging_for(const Value& value) {
  return {host_device(), &value.backend->device() == &host_device() ? 0 : value.bytes()};
}

}  // namespace

void download_value(const Plan& plan, Index value, const void* memory, void* to) {
  const Value& stored = plan.values[value];
  const Device& device = stored.backend->device();
  if (stored.layout == Layout::nchw) {
    device.download(to, memory, stored.bytes());
    return;
  }
  const Buffer staging = staging_for(stored);
  if (staging.size() > 0) device.download(staging.data(), memory, staging.size());
  change_layout(stored, staging.size() > 0 ? staging.data() : memory, Layout::nchw, to,
                plan.threads);
}

void read_value(const Plan& plan, Index value, const void* memory, Tensor& result) {
  result.resize(plan.values[value].shape, plan.values[value].dtype);
  download_value(plan, value, memory, result.bytes().data());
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
  if (source.dtype() != stored.dtype) source = cast = Tensor(source, stored.dtype);
  const std::span<const std::byte> bytes = source.bytes();
  if (stored.layout == Layout::nchw) {
    device.upload(memory, bytes.data(), bytes.size());
    return;
  }
  const Buffer staging = staging_for(stored);
  change_layout(stored, bytes.data(), Layout::nhwc, staging.size() > 0 ? staging.data() : memory,
                plan.threads);
  if (staging.size() > 0) device.upload(memory, staging.data(), bytes.size());
}

}  // namespace lamina
