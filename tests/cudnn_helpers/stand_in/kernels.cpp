// The launch of Lamina's own kernels, whose bodies run on the host.

#include "cudnn_helpers/kernels.hpp"

#include "tests/cudnn_helpers/stand_in/streams.hpp"

namespace lamina::cudnn {

template <class T>
T& GpuPointer<T>::operator[](Index position) const {
  return *static_cast<T*>(
      stand_in::resolve(is_null() ? nullptr : address_ + position, sizeof(T), alignof(T)));
}

namespace {

/// Adds in a tree, as a warp does.
template <class Partial>
auto total_of(const Partial& partial, Position first = 0, Position lanes = warp_lanes)
    -> decltype(partial(first)) {
  if (lanes == 1) return partial(first);
  return total_of(partial, first, lanes / 2) + total_of(partial, first + lanes / 2, lanes / 2);
}

template <class Body>
void run_index(const Body& body, Index index) {
  if constexpr (PlainKernel<Body>) {
    body(index);
  } else if constexpr (WarpSumKernel<Body>) {
    const auto total = total_of([&](Position lane) { return body.partial(index, lane); });
    for (Position lane = warp_lanes; lane-- > 0;) body.finish(index, lane, total);
  } else if constexpr (ColumnSumKernel<Body>) {
    with_packing_of(body, [&]<class P>() {
      body.finish(index,
                  total_of([&](Position lane) { return body.template partial<P>(index, lane); }));
    });
  } else {
    with_packing_of(body, [&]<class P>() { body.template run<P>(index); });
  }
}

}  // namespace

// Backwards, so that a kernel that relies on the order of its indices goes wrong.
cudaError_t launch(cudaStream_t stream, Index count, const Kernel& kernel) {
  stand_in::require(count > 0, "an empty launch");
  stand_in::submit(stream, [=] {
    std::visit(
        [&](const auto& body) {
          for (Index i = count - 1; i >= 0; --i) run_index(body, i);
        },
        kernel);
  });
  return cudaSuccess;
}

}  // namespace lamina::cudnn
