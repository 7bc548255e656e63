#pragma once

#include <optional>

#include <lamina/training.hpp>
#include "bindings/c/call.hpp"
#include "core/json.hpp"

namespace lamina::c {

/// As the event of its end has it.
[[nodiscard]] Json json_of(const EpochReport& report);

/// Turns what a run says into a call's events, and passes the call's cancellation back.
class RunRelay final : public RunObserver, public TrainingListener {
 public:
  explicit RunRelay(Call& call) : call_(call) {}

  void on_notice(std::string_view message) override { call_.notice(message); }
  void on_warning(std::string_view message) override { call_.warning(message); }
  void on_images_checked(Index done, Index total) override;
  void on_outputs_cached(Index done, Index total) override;
  void on_weights_loaded(const WeightReport& report, const std::filesystem::path& file) override;
  void on_member(Index member, Index members, Index first_epoch) override;
  void on_start(const RunStart& start) override;
  void on_epoch(const EpochReport& report) override;

  void on_iteration(const MultiLayerNetwork& network, const IterationReport& report) override;
  [[nodiscard]] bool wants_to_stop() const override { return call_.is_cancelled(); }

 private:
  Call& call_;
  commands::Progress::Member member_;
  std::optional<commands::Progress> progress_;
  Index last_iteration_ = 0;
};

}  // namespace lamina::c
