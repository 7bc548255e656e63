// The embedding and position_embedding layers.

#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class EmbeddingHelper final : public ChannelsLastHelper<T> {
 public:
  EmbeddingHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        request_(request),
        channels_(request.layer->output_shape[0]),
        positions_(request.batch * request.layer->output_shape[1], channels_, request.threads) {
    this->needs_.backward_reads_input = true;
  }

 private:
  void forward(Operands<T> step) const override {
    const T* weight = step.parameter(weight_name);
    positions_.run([&](const Chunk& chunk) {
      for (Index i = chunk.first_row; i < chunk.first_row + chunk.rows.count; ++i) {
        std::copy_n(weight + step.ids()[i] * channels_, channels_, step.output() + i * channels_);
      }
    });
  }

  /// A task owns some rows of the gradient, and looks through all the ids for them. So each row
  /// adds up in the order of the batch, with no lock.
  void backward(Operands<T> step) const override {
    T* gradient = step.gradient(weight_name);
    const Lengths lengths = input_lengths(*request_.layer, step.lengths());
    const Blocks shares = Blocks::split(request_.layer->vocabulary, request_.threads);
    run_tasks(request_.threads, shares.count(), [&](Index task, int /*worker*/) {
      const Range own = shares[task];
      std::fill_n(gradient + own.begin * channels_, own.size() * channels_, T{0});
      for (Index n = 0; n < request_.batch; ++n) {
        const Index end = n * lengths.steps + lengths[n];
        for (Index i = n * lengths.steps; i < end; ++i) {
          const Index id = step.ids()[i];
          if (id < own.begin || id >= own.end) continue;
          T* row = gradient + id * channels_;
          this->kernels_.add(row, step.output_gradient() + i * channels_, channels_, row);
        }
      }
    });
  }

  HelperRequest request_;
  Index channels_;
  RowTasks positions_;
};

template <class T>
class PositionHelper final : public ChannelsLastHelper<T> {
 public:
  PositionHelper(const HelperRequest& request, const InstructionSet& set)
      : ChannelsLastHelper<T>(set),
        request_(request),
        channels_(request.layer->output_shape[0]),
        size_(request.layer->output_shape.elements()),
        steps_(request.layer->output_shape[1], request.batch * channels_, request.threads) {
    this->needs_.forward_in_place = this->needs_.backward_in_place = true;
  }

 private:
  void forward(Operands<T> step) const override {
    const T* rows = step.parameter(weight_name) + step.first_step() * channels_;
    for_runs(step, [&](Index in_batch, Index in_weight, Index count) {
      this->kernels_.add(step.input() + in_batch, rows + in_weight, count,
                         step.output() + in_batch);
    });
  }

  void backward(Operands<T> step) const override {
    T* gradient = step.gradient(weight_name);
    std::fill_n(gradient, request_.layer->parameter(weight_name).shape.elements(), T{0});
    T* rows = gradient + step.first_step() * channels_;
    const T* upstream = step.output_gradient();
    T* downstream = step.input_gradient();
    for_runs(step, [&](Index in_batch, Index in_weight, Index count) {
      this->kernels_.add(rows + in_weight, upstream + in_batch, count, rows + in_weight);
      if (downstream == nullptr || downstream == upstream) return;
      std::copy_n(upstream + in_batch, count, downstream + in_batch);
    });
  }

  /// Calls `body(offset in the batch, offset in one example, count)`. One task has the same steps
  /// of all examples.
  template <class Body>
  void for_runs(Operands<T> step, const Body& body) const {
    const Lengths lengths = input_lengths(*request_.layer, step.lengths());
    steps_.run([&](const Chunk& chunk) {
      const Index first = chunk.first_row * channels_;
      for (Index n = 0; n < request_.batch; ++n) {
        // Padding may lie past the weight's last row.
        const Index real = std::min(chunk.rows.count, lengths[n] - chunk.first_row);
        if (real > 0) body(n * size_ + first, first, real * channels_);
      }
    });
  }

  HelperRequest request_;
  Index channels_;
  Index size_;  ///< of one example
  RowTasks steps_;
};

}  // namespace

HelperChoice make_embedding(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<EmbeddingHelper>(request, set);
}

HelperChoice make_position_embedding(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<PositionHelper>(request, set);
}

}  // namespace lamina::cpu
