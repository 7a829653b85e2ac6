// The other ranks, as the one that is measuring sees them. All must make the same calls in the same order.
#pragma once

#include <headroom/data/share.hpp>
#include <headroom/models/network.hpp>

namespace headroom {

/// Averages a network's gradients over the ranks while its backward pass runs.
class GradientExchange {
 public:
  virtual ~GradientExchange() = default;
  virtual void start_step() = 0;
  /// Takes the place of the network's own for a step's last pass. Earlier passes only accumulate.
  virtual void backward(const Tensor& loss) = 0;
  /// For how long the last backward pass went on after its last gradient. Wait for the device first.
  [[nodiscard]] virtual double exposed_ms() const = 0;
};

class Peers {
 public:
  explicit Peers(Share own) : share(own) {}
  virtual ~Peers() = default;

  /// Meets the others, unless it has already. Returns whether it did so now.
  virtual bool connect() = 0;
  /// Whether it holds on any rank. It returns once all have asked.
  virtual bool any(bool holds) = 0;
  /// Gives every rank the weights and buffers of the first.
  virtual void copy_state(Network& network) = 0;
  virtual std::unique_ptr<GradientExchange> exchange(Network& network) = 0;

  Share share;
};

}  // namespace headroom
