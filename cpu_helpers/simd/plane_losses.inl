// The losses with positions across the lanes, for images of few channels. They are a part of
// activations.inl. Each goes along one plane at a time, since there are more planes than the
// hardware prefetcher has streams.

/// A value for each position.
template <class T>
using AlongPlane = std::array<T, most_plane_positions>;

/// Calls `body(channel, place in the planes, position, access)` for each vector of each plane.
template <class T, class Body>
HWY_INLINE void along_planes(Rows planes, const Body& body) {
  for (Index c = 0; c < planes.count; ++c) {
    for_vectors<T>(planes.columns, [&](Index p, auto access) LAMINA_LAMBDA {
      body(c, c * planes.stride + p, p, access);
    });
  }
}

/// The largest of the logits at each position, and the sum of exp(logit - largest).
template <class T>
struct Partition {
  /// Unless `terms` is null, the terms of that sum go there.
  Partition(const T* logits, Rows planes, T* terms) {
    std::copy_n(logits, planes.columns, largest.data());
    along_planes<T>(planes, [&](Index, Index i, Index p, auto access) LAMINA_LAMBDA {
      access.store(hn::Max(access.load(&largest[p]), access.load(logits + i)), &largest[p]);
    });
    along_planes<T>(planes, [&](Index, Index i, Index p, auto access) LAMINA_LAMBDA {
      const auto term =
          exp_of_negative<T>(hn::Sub(access.load(logits + i), access.load(&largest[p])));
      if (terms != nullptr) access.store(term, terms + i);
      access.store(hn::Add(access.load(&sum[p]), term), &sum[p]);
    });
  }

  AlongPlane<T> largest{};
  AlongPlane<T> sum{};
};

template <class T>
void softmax_planes(const T* x, Rows planes, T* to) {
  const Partition<T> partition(x, planes, to);
  along_planes<T>(planes, [&](Index, Index i, Index p, auto access) LAMINA_LAMBDA {
    access.store(hn::Div(access.load(to + i), access.load(&partition.sum[p])), to + i);
  });
}

/// Adds each position's loss to its place in `sums`.
template <class T>
void add_likelihoods(const LossPlanes<T>& loss, T* sums) {
  Partition<T> partition(loss.values, loss.planes, nullptr);
  T* log_sum = partition.sum.data();
  for_vectors<T>(loss.planes.columns, [&](Index p, auto access) LAMINA_LAMBDA {
    access.store(hn::Log(Tag<T>{}, access.load(log_sum + p)), log_sum + p);
  });
  along_planes<T>(loss.planes, [&](Index, Index i, Index p, auto access) LAMINA_LAMBDA {
    const auto gap = hn::Sub(access.load(&partition.largest[p]), access.load(loss.values + i));
    const auto surprise = hn::Add(gap, access.load(log_sum + p));
    access.store(hn::MulAdd(access.load(loss.targets + i), surprise, access.load(sums + p)),
                 sums + p);
  });
}

/// The same for the losses that take each channel alone.
template <class T>
void add_errors(const LossPlanes<T>& loss, T* sums) {
  along_planes<T>(loss.planes, [&](Index c, Index i, Index p, auto access) LAMINA_LAMBDA {
    const Vector<T> value = access.load(loss.values + i);
    const Vector<T> target = access.load(loss.targets + i);
    const Vector<T> error = hn::Sub(value, target);
    Vector<T> term = hn::Mul(error, error);
    if (loss.kind == Loss::binary_cross_entropy) {
      term = binary_term<T>(value, target);
    } else if (loss.kind != Loss::mse) {
      term = huber_term(error, loss.delta);
    }
    access.store(hn::MulAdd(splat(loss.class_weights[c]), term, access.load(sums + p)), sums + p);
  });
}

/// Zero where the weight is, whatever the value.
template <class T>
HWY_INLINE Vector<T> weighted(Vector<T> value, Vector<T> weight) {
  return hn::IfThenZeroElse(hn::Eq(weight, zeros<T>()), hn::Mul(value, weight));
}

template <class T>
T loss_of_planes(const LossPlanes<T>& loss) {
  AlongPlane<T> sums{};
  if (loss.kind == Loss::negative_log_likelihood) {
    add_likelihoods(loss, sums.data());
  } else {
    add_errors(loss, sums.data());
  }
  Vector<T> total = zeros<T>();
  for_vectors<T>(loss.planes.columns, [&](Index p, auto access) LAMINA_LAMBDA {
    total = hn::Add(total, weighted<T>(access.load(&sums[p]), access.load(loss.weights + p)));
  });
  return sum_of<T>(total);
}

template <class T>
void likelihood_gradient(const LossPlanes<T>& loss, T scale, T* to) {
  const Partition<T> partition(loss.values, loss.planes, to);
  AlongPlane<T> factor{};  // the targets' sum, which need not be 1, over that of the terms
  along_planes<T>(loss.planes, [&](Index, Index i, Index p, auto access) LAMINA_LAMBDA {
    access.store(hn::Add(access.load(&factor[p]), access.load(loss.targets + i)), &factor[p]);
  });
  for_vectors<T>(loss.planes.columns, [&](Index p, auto access) LAMINA_LAMBDA {
    access.store(hn::Div(access.load(&factor[p]), access.load(&partition.sum[p])), &factor[p]);
  });
  along_planes<T>(loss.planes, [&](Index, Index i, Index p, auto access) LAMINA_LAMBDA {
    const auto slope =
        hn::MulSub(access.load(to + i), access.load(&factor[p]), access.load(loss.targets + i));
    access.store(weighted<T>(slope, hn::Mul(access.load(loss.weights + p), splat(scale))), to + i);
  });
}

template <class T>
void loss_of_planes_backward(const LossPlanes<T>& loss, T scale, T* to) {
  if (loss.kind == Loss::negative_log_likelihood) return likelihood_gradient(loss, scale, to);
  along_planes<T>(loss.planes, [&](Index c, Index i, Index p, auto access) LAMINA_LAMBDA {
    Vector<T> value = access.load(loss.values + i);
    if (loss.kind == Loss::binary_cross_entropy) value = sigmoid<T>(value);
    Vector<T> slope = hn::Sub(value, access.load(loss.targets + i));
    if (loss.kind == Loss::mse) {
      slope = hn::Add(slope, slope);
    } else if (loss.kind != Loss::binary_cross_entropy) {
      slope = huber_slope(slope, loss.delta);
    }
    const Vector<T> weight = hn::Mul(access.load(loss.weights + p), splat(scale));
    access.store(weighted<T>(hn::Mul(slope, splat(loss.class_weights[c])), weight), to + i);
  });
}
