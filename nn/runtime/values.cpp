#include "nn/runtime/values.hpp"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/element_format.hpp"
#include "core/half.hpp"
#include "core/threads.hpp"

namespace lamina {
namespace {

/// Rewrites a batch on the host in the other layout, which is `wanted`.
void change_layout(const Value& value, const void* from, Layout wanted, void* to, int threads) {
  const Shape example = value.shape.example();
  const Index channels = example[0];
  const Index pixels = pixels_of(example);
  const Blocks strips(pixels, 64);  // few enough to stay in the cache with all of their channels
  with_type(value.dtype, [&]<class T>() {
    const auto move_strip = [&](Index task, int /*worker*/) {
      const Index start = task / strips.count() * channels * pixels;
      const Range strip = strips[task % strips.count()];
      const T* source = static_cast<const T*>(from) + start;
      T* result = static_cast<T*>(to) + start;
      for (Index c = 0; c < channels; ++c) {
        for (Index p = strip.begin; p < strip.end; ++p) {
          if (wanted == Layout::nchw) {
            result[c * pixels + p] = source[p * channels + c];
          } else {
            result[p * channels + c] = source[c * pixels + p];
          }
        }
      }
    };
    parallel_for(threads, value.shape[0] * strips.count(), Denormals::keep, move_strip);
  });
}

/// A copy on the host, in the value's own layout and in full storage.
Tensor fetch(const Value& value, const void* memory) {
  using Kind = ElementFormat::Kind;
  const ElementFormat half{value.storage == Storage::bfloat16 ? Kind::bfloat : Kind::floating, 2};
  return read_tensor(value.shape,
                     value.storage == Storage::full ? ElementFormat::of(value.dtype) : half,
                     [&](std::span<std::byte> bytes) {
                       value.backend->device().download(bytes.data(), memory, bytes.size());
                     });
}

/// The reverse of `fetch`.
void place(const Value& value, TensorView source, void* memory) {
  const Device& device = value.backend->device();
  if (value.storage == Storage::full)
    return device.upload(memory, source.bytes().data(), value.bytes());
  std::vector<std::uint16_t> halves;
  halves.reserve(source.size());
  for (const float full : source.values<float>()) halves.push_back(half_bits(full, value.storage));
  device.upload(memory, halves.data(), value.bytes());
}

/// Whether the host can work on it where it is.
bool is_plain(const Value& value) {
  return &value.backend->device() == &host_device() && value.storage == Storage::full;
}

}  // namespace

void download_value(const Plan& plan, Index value, const void* memory, void* to) {
  const Value& stored = plan.values[value];
  if (stored.layout == Layout::nchw && stored.storage == Storage::full) {
    return stored.backend->device().download(to, memory, stored.bytes());
  }
  if (is_plain(stored)) return change_layout(stored, memory, Layout::nchw, to, plan.threads);
  const Tensor copy = fetch(stored, memory);
  if (stored.layout == Layout::nchw) {
    host_device().copy(to, copy.bytes().data(), copy.bytes().size());
  } else {
    change_layout(stored, copy.bytes().data(), Layout::nchw, to, plan.threads);
  }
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
  Tensor cast;
  if (source.dtype() != stored.dtype) source = cast = Tensor(source, stored.dtype);
  if (stored.layout == Layout::nchw) return place(stored, source, memory);
  const void* planar = source.bytes().data();
  if (is_plain(stored)) return change_layout(stored, planar, Layout::nhwc, memory, plan.threads);
  Tensor interleaved(stored.shape, stored.dtype);
  change_layout(stored, planar, Layout::nhwc, interleaved.bytes().data(), plan.threads);
  place(stored, interleaved, memory);
}

}  // namespace lamina
