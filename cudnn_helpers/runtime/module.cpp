#include "cudnn_helpers/runtime/module.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "cudnn_helpers/build_info.hpp"
#include "cudnn_helpers/helper_table.hpp"
#include "cudnn_helpers/runtime/ring.hpp"
#include "cudnn_helpers/runtime/step_graph.hpp"

namespace lamina::cudnn {
namespace {

class CudnnBackend final : public Backend {
 public:
  CudnnBackend(const Context& context, const GpuUpdate& update)
      : context_(context), update_(update), capturer_(context.gpu, update) {}

  [[nodiscard]] const Context& context() const { return context_; }

  [[nodiscard]] std::string_view name() const override { return "cudnn"; }
  [[nodiscard]] std::string description() const override { return context_.gpu.description(); }
  [[nodiscard]] const Device& device() const override { return context_.gpu; }
  [[nodiscard]] std::string why_no_gain(Precision precision) const override {
    if (precision != Precision::bfloat16 || context_.gpu.multiplies_bfloat16()) return {};
    return "bfloat16 needs a GPU of compute 8.0 or later, so use float16 on this one";
  }
  [[nodiscard]] const UpdateKernel& update_kernel() const override { return update_; }
  [[nodiscard]] const StepCapturer* step_capturer() const override {
    return context_.options.graph ? &capturer_ : nullptr;
  }

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    const Factory factory = factory_for(request.layer->built_in_type());
    if (factory == nullptr) return Declined{"it has no helper for this type of layer"};
    // Every layer is declined, or else each value would cross to the host and back.
    if (std::string obstacle = why_no_gain(context_.storage); !obstacle.empty()) {
      return Declined{std::move(obstacle)};
    }
    try {
      return factory(request, context_);
    } catch (const Unsupported& unsupported) {
      return Declined{unsupported.what()};
    }
  }

  [[nodiscard]] std::unique_ptr<Helper> make_fork(const ConversionRequest& request) const override {
    return cudnn::make_fork(request, context_);
  }

  [[nodiscard]] std::unique_ptr<Helper> make_conversion(
      const ConversionRequest& request) const override {
    return cudnn::make_conversion(request, context_);
  }

  void clear_padding(const PaddedValue& value) const override {
    cudnn::clear_padding(value, context_);
  }

  [[nodiscard]] std::shared_ptr<Sums> make_sums(const std::shared_ptr<Team>& team) const override {
    return make_gpu_sums(context_.gpu, *team);
  }

 private:
  Context context_;
  const GpuUpdate& update_;
  GraphCapturer capturer_;
};

/// The GPU, and a back end for each set of options that has been asked for.
class Backends {
 public:
  const Backend& with(const CudnnOptions& options, Storage storage) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(made_, [&](const CudnnBackend& backend) {
      return backend.context().options == options && backend.context().storage == storage;
    });
    return found != made_.end() ? *found
                                : made_.emplace_back(Context{gpu_, options, storage}, update_);
  }

 private:
  Gpu gpu_;
  GpuUpdate update_{gpu_};
  std::mutex mutex_;
  std::list<CudnnBackend> made_;
};

}  // namespace
}  // namespace lamina::cudnn

const char* lamina_cudnn_fingerprint() { return lamina::cudnn::build_info::fingerprint; }

const lamina::Backend* lamina_cudnn_backend(const lamina::CudnnOptions& options,
                                            lamina::Storage storage) {
  // Never destroyed: at exit, CUDA may have shut down first, and a static network may outlive it.
  static auto* const backends = new lamina::cudnn::Backends;
  return &backends->with(options, storage);
}
