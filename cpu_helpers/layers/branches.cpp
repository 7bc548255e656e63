// Where branches part and meet: forks, and the add, concat and tile_assembly layers.

#include <algorithm>
#include <vector>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/fusion.hpp"
#include "layers/builtin/assembly.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class Fork final : public TypedHelper<T> {
 public:
  Fork(const ConversionRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        tasks_(request.batch * pixels_of(request.example), request.example[0], request.threads) {}

 private:
  void forward(Operands<T> /*step*/) const override {}

  void backward(Operands<T> step) const override {
    tasks_.run([&](const Chunk& chunk) {
      T* total = step.input_gradient() + chunk.offset();
      kernels_.add(total, step.output_gradient() + chunk.offset(), chunk.size(), total);
    });
  }

  const Kernels<T>& kernels_;
  RowTasks tasks_;
};

template <class T>
class AddHelper final : public ChannelsLastHelper<T> {
 public:
  AddHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        inputs_(request.layer->inputs.size()),
        epilogue_(request, this->kernels_, Fusion::Reach::activation, this->needs_) {
    if (epilogue_.fusion().activation != Activation::softmax) {
      this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    }
    this->needs_.forward_in_place = inputs_ == 2;  // a third might be the first again
    this->needs_.backward_in_place = true;
  }

 private:
  void forward(Operands<T> step) const override {
    epilogue_.forward(step, nullptr, [&](const Finish<T>& finish) {
      epilogue_.pixels().run([&](const Chunk& chunk) {
        const Index at = chunk.offset();
        for (std::size_t i = 1; i < inputs_; ++i) {
          this->kernels_.add((i == 1 ? step.input(0) : finish.sums) + at, step.input(i) + at,
                             chunk.size(), finish.sums + at);
        }
        finish(at, chunk.rows);
      });
    });
  }

  void backward(Operands<T> step) const override {
    const T* upstream = step.output_gradient();
    epilogue_.pixels().run([&](const Chunk& chunk) {
      epilogue_.backward(step, chunk);
      for (std::size_t i = 0; i < inputs_; ++i) {
        T* gradient = step.input_gradient(i);
        if (gradient == nullptr || gradient == upstream) continue;
        std::copy_n(upstream + chunk.offset(), chunk.size(), gradient + chunk.offset());
      }
    });
  }

  std::size_t inputs_;
  Epilogue<T> epilogue_;
};

/// Copies in whichever layout the inputs arrive. An example is a block of [planes, lines, values].
template <class T>
class AssemblyHelper final : public TypedHelper<T> {
 public:
  AssemblyHelper(const HelperRequest& request, const InstructionSet& set)
      : kernels_(set.kernels<T>()),
        whole_(in_memory_order(sizes_of(request.layer->output_shape), request.input_layout)),
        planes_(request.batch * whole_.plane, whole_.line * whole_.value, request.threads) {
    this->needs_.input_layout = this->needs_.output_layout = request.input_layout;
    const std::vector<Cell> corners = corners_of(*request.layer);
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

  static Triple in_memory_order(Cell cell, Layout layout) {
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

HelperChoice make_add(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<AddHelper>(request, set);
}

HelperChoice make_assembly(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<AssemblyHelper>(request, set);
}

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const InstructionSet& set) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<Fork<T>>(request, set);
  });
}

}  // namespace lamina::cpu
