// The step that a plan adds where several others read one value.

#include "cpu_helpers/helpers.hpp"
#include "cpu_helpers/tasks.hpp"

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

}  // namespace

std::unique_ptr<Helper> make_fork(const ConversionRequest& request, const InstructionSet& set) {
  return with_float_type(request.dtype, [&]<class T>() -> std::unique_ptr<Helper> {
    return std::make_unique<Fork<T>>(request, set);
  });
}

}  // namespace lamina::cpu
