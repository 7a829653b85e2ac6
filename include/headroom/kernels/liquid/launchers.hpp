// The liquid cell on a card.
#pragma once

#include <headroom/kernels/launch.hpp>
#include <headroom/kernels/liquid/sequence.hpp>

namespace headroom::kernels::liquid {

struct OnCard {
  Launch on;
  const Allocate& allocate;
};

void forward_on(const OnCard& card, const Sequence& sequence);
void backward_on(const OnCard& card, const Sequence& sequence, const float* gradient, const Parameters& gradients);

}  // namespace headroom::kernels::liquid
