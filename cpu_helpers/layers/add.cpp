#include <algorithm>

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/layers/fusion.hpp"

namespace lamina::cpu {
namespace {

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

}  // namespace

HelperChoice make_add(const HelperRequest& request, const InstructionSet& set) {
  return make_helper<AddHelper>(request, set);
}

}  // namespace lamina::cpu
