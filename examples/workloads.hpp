#pragma once

// The networks of conv_pool.json, conv_batchnorm.json and conv_lrn.json, written with the builder.

#include <lamina/lamina.hpp>

namespace workloads {

lamina::NetworkConfig conv_pool();
lamina::NetworkConfig conv_batchnorm();
lamina::NetworkConfig conv_lrn();

}  // namespace workloads
