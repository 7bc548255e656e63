#include "cudnn_helpers/runtime/module.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <mutex>

#include <lamina/layers.hpp>
#include "cudnn_helpers/build_info.hpp"
#include "cudnn_helpers/layers/helpers.hpp"
#include "cudnn_helpers/runtime/ring.hpp"
#include "cudnn_helpers/runtime/step_graph.hpp"

namespace lamina::cudnn {
namespace {

struct Entry {
  std::string_view type;
  HelperChoice (*factory)(const HelperRequest&, const Context&);
};

constexpr std::array table{
    Entry{ActivationLayer::type, make_activation},
    Entry{Add::type, make_add},
    Entry{BatchNorm::type, make_batch_norm},
    Entry{Concat::type, make_assembly},
    Entry{Conv2D::type, make_conv2d},
    Entry{Dense::type, make_dense},
    Entry{DepthwiseConv2D::type, make_conv2d},
    Entry{Dropout::type, make_dropout},
    Entry{GlobalPool::type, make_global_pool},
    Entry{LossLayer::type, make_loss},
    Entry{LRN::type, make_lrn},
    Entry{Output::type, make_output},
    Entry{Pool2D::type, make_pool2d},
    Entry{TileAssembly::type, make_assembly},
};

class CudnnBackend final : public Backend {
 public:
  CudnnBackend(const Context& context, const CardUpdate& update)
      : context_(context), update_(update), capturer_(context.card, update) {}

  [[nodiscard]] const CudnnOptions& options() const { return context_.options; }

  [[nodiscard]] std::string_view name() const override { return "cudnn"; }
  [[nodiscard]] std::string description() const override { return context_.card.description(); }
  [[nodiscard]] const Device& device() const override { return context_.card; }
  [[nodiscard]] const UpdateKernel& update_kernel() const override { return update_; }
  [[nodiscard]] const StepCapturer* step_capturer() const override {
    return options().graph ? &capturer_ : nullptr;
  }

  [[nodiscard]] HelperChoice make_helper(const HelperRequest& request) const override {
    const auto* entry = std::ranges::find(table, request.layer->config.type(), &Entry::type);
    if (entry == table.end()) return Declined{"it has no helper for this type of layer"};
    try {
      return entry->factory(request, context_);
    } catch (const Unsupported& unsupported) {
      return Declined{unsupported.what()};
    }
  }

  [[nodiscard]] std::unique_ptr<Helper> make_fork(const ConversionRequest& request) const override {
    return cudnn::make_fork(request, context_);
  }

  [[nodiscard]] std::shared_ptr<Sums> make_sums(const std::shared_ptr<Team>& team) const override {
    return make_card_sums(context_.card, *team);
  }

 private:
  Context context_;
  const CardUpdate& update_;
  GraphCapturer capturer_;
};

/// The card, and a back end for each set of options that has been asked for.
class Backends {
 public:
  const Backend& with(const CudnnOptions& options) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(made_, options, &CudnnBackend::options);
    return found != made_.end() ? *found : made_.emplace_back(Context{card_, options}, update_);
  }

 private:
  Card card_;
  CardUpdate update_{card_};
  std::mutex mutex_;
  std::list<CudnnBackend> made_;
};

}  // namespace
}  // namespace lamina::cudnn

const char* lamina_cudnn_fingerprint() { return lamina::cudnn::build_info::fingerprint; }

const lamina::Backend* lamina_cudnn_backend(const lamina::CudnnOptions& options) {
  // Never destroyed: at exit, CUDA may have shut down first, and a static network may outlive it.
  static auto* const backends = new lamina::cudnn::Backends;
  return &backends->with(options);
}
