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
    for_blocks([&](std::size_t input, Index in, Index out, Rows block) {
      copy(step.input(input) + in, block, step.output() + out, whole_.value);
    });
  }

  void backward(Operands<T> step) const override {
    for_blocks([&](std::size_t input, Index in, Index out, Rows block) {
      if (T* gradient = step.input_gradient(input)) {
        copy(step.output_gradient() + out, {block.count, block.columns, whole_.value},
             gradient + in, block.columns);
      }
    });
  }

  void copy(const T* from, Rows block, T* to, Index to_stride) const {
    if (block.stride == to_stride) {
      copy_run(from, block.count * block.columns, to);
    } else if (block.columns % kernels_.lanes == 0) {  // it writes whole vectors
      kernels_.pack(from, block, to_stride, to);
    } else {
      for (Index r = 0; r < block.count; ++r) {
        copy_run(from + r * block.stride, block.columns, to + r * to_stride);
      }
    }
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

  /// Calls `visit(input, position in it, position in the output, its block)`.
  template <class Visit>
  void for_blocks(const Visit& visit) const {
    planes_.run([&](const Chunk& chunk) {
      for (Index plane = chunk.first_row; plane < chunk.first_row + chunk.rows.count; ++plane) {
        for (std::size_t i = 0; i < parts_.size(); ++i) for_block_of(i, plane, visit);
      }
    });
  }

  template <class Visit>
  void for_block_of(std::size_t input, Index plane, const Visit& visit) const {
    const auto& [corner, size] = parts_[input];
    const Index own_plane = plane % whole_.plane - corner.plane;
    if (own_plane < 0 || own_plane >= size.plane) return;
    const Index in = (plane / whole_.plane * size.plane + own_plane) * size.line * size.value;
    const Index out = (plane * whole_.line + corner.line) * whole_.value + corner.value;
    visit(input, in, out, Rows{size.line, size.value});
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
