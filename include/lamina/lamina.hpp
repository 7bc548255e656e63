#pragma once

// All of lamina::lamina. The targets lamina::loaders (photos and tables), lamina::training,
// lamina::converters and lamina::mpi each have a header of the same name.

#include <lamina/array_files.hpp>
#include <lamina/config.hpp>
#include <lamina/custom_layer.hpp>
#include <lamina/custom_loss.hpp>
#include <lamina/error.hpp>
#include <lamina/layer_tester.hpp>
#include <lamina/layers.hpp>
#include <lamina/network.hpp>
#include <lamina/summary.hpp>
#include <lamina/tensor_ops.hpp>
#include <lamina/validation.hpp>
#include <lamina/version.hpp>
