// The concat and tile_assembly layers.

#include "layers/builtin/assembly.hpp"

#include <algorithm>
#include <vector>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

/// Copies in whichever layout the inputs arrive. An example is a block of [planes, lines, values].
template <class T>
class AssemblyHelper final : public TypedHelper<T> {
 public:
  AssemblyHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        whole_(in_memory_order(sizes_of(request.layer->output_shape), request.input_layout)),
        planes_(request.batch * whole_.plane, whole_.line * whole_.value, request.threads) {
    this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    const std::vector<Coordinates> corners = corners_of(*request.layer);
    for (std::size_t i = 0; i < corners.size(); ++i) {
      parts_.push_back(
          {in_memory_order(corners[i], request.input_layout),
           in_memory_order(sizes_of(request.layer->input_shapes[i]), request.input_layout)});
    }
  }

 private:
  struct Triple {
    Index plane;
    Index line;
    Index value;
  };
  struct Part {
    Triple corner;
    Triple size;
  };

  static Triple in_memory_order(Coordinates cell, Layout layout) {
    return layout == Layout::nchw ? Triple{cell.channel, cell.row, cell.column}
                                  : Triple{cell.row, cell.column, cell.channel};
  }

  void forward(Operands<T> step) const override {
    for_runs([&](std::size_t input, Index in, Index out, Index count) {
      copy_run(step.input(input) + in, count, step.output() + out);
    });
  }

  void backward(Operands<T> step) const override {
    for_runs([&](std::size_t input, Index in, Index out, Index count) {
      if (T* gradient = step.input_gradient(input)) {
        copy_run(step.output_gradient() + out, count, gradient + in);
      }
    });
  }

  /// A plain loop of vectors beats memmove on long runs. Short ones would be mostly its masked last
  /// store, which is slow on AMD's cores before Zen 4.
  void copy_run(const T* from, Index count, T* to) const {
    constexpr Index long_run = 256;
    if (count < long_run) {
      std::copy_n(from, count, to);
    } else {
      kernels_.activate(Activation::identity, from, {1, count}, to);
    }
  }

  /// Calls `copy(input, position in it, position in the output, count)`.
  template <class Copy>
  void for_runs(const Copy& copy) const {
    planes_.run([&](const Chunk& chunk) {
      for (Index plane = chunk.first_row; plane < chunk.first_row + chunk.rows.count; ++plane) {
        for (std::size_t i = 0; i < parts_.size(); ++i) for_runs_of(i, plane, copy);
      }
    });
  }

  template <class Copy>
  void for_runs_of(std::size_t input, Index plane, const Copy& copy) const {
    const auto& [corner, size] = parts_[input];
    const Index own_plane = plane % whole_.plane - corner.plane;
    if (own_plane < 0 || own_plane >= size.plane) return;
    const Index in = (plane / whole_.plane * size.plane + own_plane) * size.line * size.value;
    const Index out = (plane * whole_.line + corner.line) * whole_.value + corner.value;
    const Index lines_at_once = size.value == whole_.value ? size.line : 1;
    for (Index line = 0; line < size.line; line += lines_at_once) {
      copy(input, in + line * size.value, out + line * whole_.value, lines_at_once * size.value);
    }
  }

  const Kernels<T>& kernels_;
  Triple whole_;
  RowTasks planes_;
  std::vector<Part> parts_;
};

}  // namespace

HelperChoice make_concat(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<AssemblyHelper>(request, set);
}

HelperChoice make_tile_assembly(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<AssemblyHelper>(request, set);
}

}  // namespace lamina::cpu
