// The losses with positions across the lanes, for images of few channels. They are a part of
// activations.inl.

/// There are more planes than the hardware prefetcher has streams.
template <class T>
HWY_INLINE void fetch_along_plane(const T* place) {
  fetch_soon(place + 8 * cache_line / sizeof(T));
}

/// The largest of the logits at some positions, and the sum of exp(logit - largest).
template <class T>
struct Partition {
  template <class Access>
  HWY_INLINE Partition(const T* logits, Rows planes, Access access)
      : largest(access.load(logits)), sum(zeros<T>()) {
    for (Index c = 0; c < planes.count; ++c) {
      fetch_along_plane(logits + c * planes.stride);
      largest = hn::Max(largest, access.load(logits + c * planes.stride));
    }
    for (Index c = 0; c < planes.count; ++c) {
      sum = hn::Add(sum, term(access.load(logits + c * planes.stride)));
    }
  }

  HWY_INLINE Vector<T> term(Vector<T> logit) const {
    return exp_of_negative<T>(hn::Sub(logit, largest));
  }

  Vector<T> largest;
  Vector<T> sum;
};

template <class T>
void softmax_planes(const T* x, Rows planes, T* to) {
  for_vectors<T>(planes.columns, [=](Index p, auto access) LAMINA_LAMBDA {
    const Partition<T> partition(x + p, planes, access);
    for (Index i = p; i < planes.count * planes.stride; i += planes.stride) {
      fetch_along_plane(to + i);
      access.store(hn::Div(partition.term(access.load(x + i)), partition.sum), to + i);
    }
  });
}

/// The sum over the channels at the positions from `p` on.
template <class T, class Access>
HWY_INLINE Vector<T> loss_of_positions(const LossPlanes<T>& loss, Index p, Access access) {
  const Rows planes = loss.planes;
  Vector<T> sum = zeros<T>();
  if (loss.kind == Loss::negative_log_likelihood) {
    const Partition<T> partition(loss.values + p, planes, access);
    const Vector<T> log_sum = hn::Log(Tag<T>{}, partition.sum);
    for (Index i = p; i < planes.count * planes.stride; i += planes.stride) {
      fetch_along_plane(loss.targets + i);
      const Vector<T> gap = hn::Sub(partition.largest, access.load(loss.values + i));
      sum = hn::MulAdd(access.load(loss.targets + i), hn::Add(gap, log_sum), sum);
    }
    return sum;
  }
  for (Index c = 0; c < planes.count; ++c) {
    const Vector<T> value = access.load(loss.values + c * planes.stride + p);
    const Vector<T> target = access.load(loss.targets + c * planes.stride + p);
    const Vector<T> error = hn::Sub(value, target);
    Vector<T> term = hn::Mul(error, error);
    if (loss.kind == Loss::binary_cross_entropy) {
      term = binary_term<T>(value, target);
    } else if (loss.kind != Loss::mse) {
      term = huber_term(error, loss.delta);
    }
    sum = hn::MulAdd(splat(loss.class_weights[c]), term, sum);
  }
  return sum;
}

/// Zero where the weight is, whatever the value.
template <class T>
HWY_INLINE Vector<T> weighted(Vector<T> value, Vector<T> weight) {
  return hn::IfThenZeroElse(hn::Eq(weight, zeros<T>()), hn::Mul(value, weight));
}

template <class T>
T loss_of_planes(const LossPlanes<T>& loss) {
  Vector<T> total = zeros<T>();
  for_vectors<T>(loss.planes.columns, [&](Index p, auto access) LAMINA_LAMBDA {
    total = hn::Add(total,
                    weighted<T>(loss_of_positions(loss, p, access), access.load(loss.weights + p)));
  });
  return sum_of<T>(total);
}

template <class T, class Access>
HWY_INLINE void likelihood_gradient(const LossPlanes<T>& loss, Index p, Vector<T> weight,
                                    Access access, T* to) {
  const Rows planes = loss.planes;
  const Partition<T> partition(loss.values + p, planes, access);
  Vector<T> mass = zeros<T>();  // targets need not add up to 1
  for (Index i = p; i < planes.count * planes.stride; i += planes.stride) {
    fetch_along_plane(loss.targets + i);
    fetch_along_plane(to + i);
    mass = hn::Add(mass, access.load(loss.targets + i));
  }
  const Vector<T> factor = hn::Div(mass, partition.sum);
  for (Index i = p; i < planes.count * planes.stride; i += planes.stride) {
    const Vector<T> term = partition.term(access.load(loss.values + i));
    access.store(weighted<T>(hn::MulSub(term, factor, access.load(loss.targets + i)), weight),
                 to + i);
  }
}

template <class T>
void loss_of_planes_backward(const LossPlanes<T>& loss, T scale, T* to) {
  const Rows planes = loss.planes;
  for_vectors<T>(planes.columns, [&](Index p, auto access) LAMINA_LAMBDA {
    const Vector<T> weight = hn::Mul(access.load(loss.weights + p), splat(scale));
    if (loss.kind == Loss::negative_log_likelihood) {
      return likelihood_gradient(loss, p, weight, access, to);
    }
    for (Index c = 0; c < planes.count; ++c) {
      const Index i = c * planes.stride + p;
      Vector<T> value = access.load(loss.values + i);
      if (loss.kind == Loss::binary_cross_entropy) value = sigmoid<T>(value);
      Vector<T> slope = hn::Sub(value, access.load(loss.targets + i));
      if (loss.kind == Loss::mse) {
        slope = hn::Add(slope, slope);
      } else if (loss.kind != Loss::binary_cross_entropy) {
        slope = huber_slope(slope, loss.delta);
      }
      access.store(weighted<T>(hn::Mul(slope, splat(loss.class_weights[c])), weight), to + i);
    }
  });
}
