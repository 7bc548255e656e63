#include "nn/model/ensemble.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <lamina/error.hpp>
#include <lamina/layers/output.hpp>
#include "nn/model/branches.hpp"
#include "nn/model/copies.hpp"
#include "nn/model/network_state.hpp"
#include "nn/plan/graph.hpp"

namespace lamina {
namespace {

constexpr const char* ending_prefix = "members.";
constexpr const char* sum_name = "members.sum";
constexpr const char* loss_name = "members.loss";

std::string prefix_of(Index member) { return fmt::format("member{}.", member + 1); }

}  // namespace

void require_joinable(const NetworkConfig& member) {
  const auto refuse_if = [](bool is_wrong, std::string_view why) {
    if (is_wrong) throw InputError(fmt::format("training.members: {}; set it to 1", why));
  };
  refuse_if(is_ensemble(member),
            "the network is an ensemble already. To train its members further, give it as "
            "training.start_from, and not as the network. Otherwise the network trains as one");
  refuse_if(member.layers.empty() || member.layers.back().config.type() != Output::type,
            R"(an ensemble's members end with an "output" layer, and this network does not)");
  refuse_if(!member.frozen_through.empty(),
            "each member would hold a copy of the layers that network.frozen_through names");
}

Model ensemble_model(const MultiLayerNetwork& like, std::span<const NamedTensors> members) {
  const Graph& member = engine_of(like).graph();
  Model model{.network = member.config(),
              .class_names = like.class_names(),
              .preprocessing = like.preprocessing(),
              .task = like.task().kind()};
  model.network.layers.clear();
  std::vector<std::string> ends;
  for (Index i = 0; i < std::ssize(members); ++i) {
    ends.push_back(add_branch(model.network, member, prefix_of(i)));
    for (const auto& [name, tensor] : members[i]) model.tensors[prefix_of(i) + name] = tensor;
  }
  end_with_mean(model, member, ends, ending_prefix);
  return model;
}

MultiLayerNetwork ensemble_network(const MultiLayerNetwork& like,
                                   std::span<const NamedTensors> members) {
  const Model model = ensemble_model(like, members);
  MultiLayerNetwork network = network_like(like, model.network);
  for (const auto& [name, tensor] : model.tensors) network.set_parameter(name, tensor);
  network.copy_from_leader();
  return network;
}

bool is_ensemble(const NetworkConfig& network) {
  return network.layers.size() >= 3 && network.layers.back().wiring.name == loss_name;
}

Index members_of(const NetworkConfig& network) {
  const std::vector<LayerEntry>& layers = network.layers;
  if (!is_ensemble(network)) return 1;
  const Wiring& sum = layers[layers.size() - 3].wiring;
  for (Index i = 0; i < std::ssize(sum.inputs); ++i) {
    if (!sum.inputs[i].starts_with(prefix_of(i))) return 1;
  }
  return sum.name == sum_name ? std::max<Index>(std::ssize(sum.inputs), 1) : 1;
}

std::vector<MultiLayerNetwork> split_into_members(const MultiLayerNetwork& ensemble) {
  std::vector<MultiLayerNetwork> members;
  for (Index i = 0; i < members_of(ensemble.config()); ++i) {
    NetworkConfig config = ensemble.config();
    std::erase_if(config.layers, [&](const LayerEntry& entry) {
      return entry.wiring.name != loss_name && !entry.wiring.name.starts_with(prefix_of(i));
    });
    config.layers.back().wiring.inputs.clear();
    copy_values(ensemble, members.emplace_back(network_like(ensemble, config)));
  }
  return members;
}

NamedTensors tensors_of_member(const NamedTensors& ensemble, Index member) {
  const auto of = [&](Index one) {
    const std::string prefix = prefix_of(one);
    NamedTensors tensors;
    for (const auto& [name, tensor] : ensemble) {
      if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = tensor;
    }
    return tensors;
  };
  Index count = 0;
  while (!of(count).empty()) ++count;
  return count == 0 ? NamedTensors{} : of(member % count);
}

}  // namespace lamina
