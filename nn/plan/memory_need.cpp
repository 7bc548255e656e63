#include "nn/plan/memory_need.hpp"

#include <fmt/core.h>

#include <lamina/error.hpp>
#include "core/text.hpp"
#include "optim/updater.hpp"

namespace lamina {
namespace {

/// 0 if not even one example fits.
Index largest_batch(const Blueprint& blueprint, PlanKey key, const Device& device,
                    std::size_t room) {
  Range doubt{0, key.batch};  // the first fits, and the second does not
  while (doubt.size() > 1) {
    key.batch = doubt.begin + doubt.size() / 2;
    const bool fits = memory_need(blueprint, make_plan(blueprint, key), &device).total() <= room;
    (fits ? doubt.begin : doubt.end) = key.batch;
  }
  return doubt.begin;
}

}  // namespace

MemoryNeed memory_need(const Blueprint& blueprint, const Plan& plan, const Device* device) {
  const auto counts = [&](const Device& place) { return device == nullptr || device == &place; };
  const std::size_t states = state_names(blueprint.graph.config().updater).size();
  MemoryNeed need;
  for (const Layer& layer : blueprint.graph.layers()) {
    if (!counts(blueprint.assignments[layer.index].backend->device())) continue;
    for (const ParameterSpec& spec : layer.parameters) {
      const std::size_t bytes = bytes_of(spec.shape.elements(), plan.dtype);
      need.parameters += bytes;
      if (plan.key.only_predicts()) continue;
      need.beside_parameters += bytes;
      if (!spec.is_statistic && !layer.is_frozen) need.updater_state += bytes * states;
    }
  }
  for (const Step& step : plan.steps) {
    if (!counts(step.backend->device())) continue;
    need.beside_parameters += step.helper->requirements().prepared_bytes;
  }
  for (const Arena& arena : plan.arenas) {
    if (counts(*arena.device)) need.workspace += arena.bytes;
  }
  if (counts(host_device()))
    need.features = plan.values[plan.value_of(PlanInput::Role::features)].bytes();
  return need;
}

void require_room(const Blueprint& blueprint, const Plan& plan, const Device& device,
                  std::size_t held) {
  constexpr std::size_t not_worth_asking = std::size_t{16} << 20;
  const std::size_t needed = memory_need(blueprint, plan, &device).total();
  if (needed <= held + not_worth_asking) return;
  const std::size_t available = device.available();
  if (needed - held <= available) return;
  const std::size_t room = available + held;
  // Free memory moves from one run to the next, so the advice leaves some.
  const Index batch = largest_batch(blueprint, plan.key, device, room / 10 * 9);
  throw InputError(fmt::format(
      "a batch of {} needs {} of {}memory to {}, and {} is available; {}", plan.key.batch,
      format_bytes(needed), &device == &host_device() ? "" : "the GPU's ",
      plan.key.only_predicts() ? "predict" : "train", format_bytes(room),
      batch > 0 ? fmt::format("a batch size of {} would fit", batch)
                : "no batch size would fit, so use a smaller network or input"));
}

}  // namespace lamina
