#include "nn/plan/plan_memory.hpp"

#include <algorithm>

namespace lamina {
namespace {

class MemoryBuilder {
 public:
  explicit MemoryBuilder(Plan& plan) : plan_(plan) {}

  void build() && {
    for (Index i = 0; i < std::ssize(plan_.steps); ++i) {
      if (!plan_.steps[i].is_dropped()) add_step(i);
    }
    add_inputs_and_outputs();
    add_worker_scratch();
    if (plan_.key.keeps_values) {
      keep_all_blocks();
    } else {
      share_in_place();
    }
    plan_.expiring.resize(plan_.end_time() + 1);
    for (BlockId id = 0; id < std::ssize(plan_.blocks); ++id) {
      plan_.expiring[plan_.blocks[id].lifetime.last].push_back(id);
    }
    for (std::size_t arena = 0; arena < plan_.arenas.size(); ++arena) lay_out(arena);
  }

 private:
  /// Makes `id` a block that is alive at `time`, creating it if there is none yet.
  void use(BlockId& id, const Backend& backend, std::size_t bytes, Index time) {
    if (bytes == 0) return;
    if (id == no_block) {
      id = std::ssize(plan_.blocks);
      plan_.blocks.push_back({{bytes, time, time}, arena_of(backend.device())});
    }
    Lifetime& lifetime = plan_.blocks[id].lifetime;
    lifetime.first = std::min(lifetime.first, time);
    lifetime.last = std::max(lifetime.last, time);
  }

  void use_data(Index index, Index time) {
    Value& value = plan_.values[plan_.values[index].origin];
    if (!value.is_borrowed) use(value.data, *value.backend, value.bytes(), time);
  }

  void use_gradient(Index index, Index time) {
    Value& value = plan_.values[index];
    if (value.needs_gradient) use(value.gradient, *value.backend, value.bytes(), time);
  }

  std::size_t arena_of(const Device& device) {
    const std::size_t arena =
        std::ranges::find(plan_.arenas, &device, &Arena::device) - plan_.arenas.begin();
    if (arena == plan_.arenas.size()) plan_.arenas.push_back({&device});
    return arena;
  }

  void add_step(Index forward) {
    Step& step = plan_.steps[forward];
    const Requirements& needs = step.helper->requirements();
    for (const Index input : step.inputs) use_data(input, forward);
    use_data(step.output, forward);
    use(step.saved, *step.backend, needs.saved_bytes, forward);
    use(step.forward_scratch, *step.backend, needs.forward_scratch_bytes.shared, forward);
    use_loss(step, forward);
    if (!step.runs_backward) return;

    const Index backward = plan_.backward_time(forward);
    for (const Index input : step.inputs) {
      if (needs.backward_reads_input) use_data(input, backward);
      use_gradient(input, backward);
    }
    if (needs.backward_reads_output) use_data(step.output, backward);
    use_loss(step, backward);
    if (!step.loss) use_gradient(step.output, backward);
    use(step.saved, *step.backend, needs.saved_bytes, backward);
    use(step.backward_scratch, *step.backend, needs.backward_scratch_bytes.shared, backward);
  }

  void use_loss(const Step& step, Index time) {
    if (!step.loss) return;
    const auto [targets, weights, class_weights, losses] = *step.loss;
    for (const Index value : {targets, weights, class_weights, losses}) use_data(value, time);
  }

  void add_inputs_and_outputs() {
    for (const auto [role, value] : plan_.inputs) {
      role == PlanInput::Role::output_gradient ? use_gradient(value, 0) : use_data(value, 0);
    }
    for (const auto [role, value, time] : plan_.outputs) {
      // It is taken after the call at that time has freed all that dies with it.
      const Index last = std::min(time + 1, plan_.end_time());
      role == PlanOutput::Role::feature_gradient ? use_gradient(value, last)
                                                 : use_data(value, last);
    }
  }

  void add_worker_scratch() {
    ScratchBytes most;
    for (const Step& step : plan_.steps) {
      const Requirements& needs = step.helper->requirements();
      most.cover(needs.forward_scratch_bytes);
      if (step.runs_backward) most.cover(needs.backward_scratch_bytes);
    }
    plan_.worker_stride = most.per_worker;
    for (const Index time : {Index{0}, plan_.end_time()}) {
      use(plan_.worker_scratch, reference_backend(), most.per_worker * plan_.threads, time);
    }
  }

  void keep_all_blocks() {
    for (Block& block : plan_.blocks) block.lifetime = {block.lifetime.bytes, 0, plan_.end_time()};
  }

  // Each goes in the order of time, so that a chain of such steps ends up in one block.
  void share_in_place() {
    for (Index i = 0; i < std::ssize(plan_.steps); ++i) {
      const Step& step = plan_.steps[i];
      if (!step.helper->requirements().forward_in_place) continue;
      const Index origin = plan_.values[step.inputs.front()].origin;
      hand_over(plan_.values[origin].data, plan_.values[step.output].data, i);
    }
    for (Index i = std::ssize(plan_.steps) - 1; i >= 0; --i) {
      const Step& step = plan_.steps[i];
      const Requirements& needs = step.helper->requirements();
      Value& input = plan_.values[step.inputs.front()];
      if (needs.backward_in_place) {
        hand_over(plan_.values[step.output].gradient, input.gradient, plan_.backward_time(i));
      } else if (needs.backward_over_input) {
        hand_over(plan_.values[input.origin].data, input.gradient, plan_.backward_time(i));
      }
    }
  }

  /// If `from` dies at the time when `to` is born, it lives on as `to`.
  void hand_over(BlockId from, BlockId& to, Index time) {
    if (from == no_block || to == no_block) return;
    Lifetime& dying = plan_.blocks[from].lifetime;
    Lifetime& born = plan_.blocks[to].lifetime;
    if (dying.last != time || born.first != time || dying.bytes != born.bytes) return;
    dying.last = born.last;
    born.bytes = 0;
    to = from;
  }

  void lay_out(std::size_t arena) {
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(plan_.blocks.size());
    for (const Block& block : plan_.blocks) {
      lifetimes.push_back(block.arena == arena ? block.lifetime : Lifetime{});
    }
    const ArenaLayout layout = plan_arena(lifetimes);
    plan_.arenas[arena].bytes = layout.bytes;
    for (std::size_t id = 0; id < plan_.blocks.size(); ++id) {
      if (plan_.blocks[id].arena == arena) plan_.blocks[id].offset = layout.offsets[id];
    }
  }

  Plan& plan_;
};

}  // namespace

void plan_memory(Plan& plan) { MemoryBuilder(plan).build(); }

}  // namespace lamina
