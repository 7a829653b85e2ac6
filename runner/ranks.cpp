#include "runner.hpp"

#include <headroom/ranks/c10d_transport.hpp>

namespace headroom::runner {

const ranks::Transport* transport() {
  static const ranks::C10dTransport c10d;
  return &c10d;
}

}  // namespace headroom::runner
