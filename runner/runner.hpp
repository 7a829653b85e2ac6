// The runner as a library, for a runner of your own with more in its catalog.
#pragma once

namespace headroom {
class Catalog;
struct Vocabulary;
namespace ranks {
class Transport;
}
}  // namespace headroom

namespace headroom::runner {

/// The built-in catalog, and the back ends that this build has. Include <headroom/catalog.hpp> to add to it.
Catalog& catalog();
const Vocabulary& vocabulary();
/// Null in a build without c10d.
const ranks::Transport* transport();

/// Call it before any tensor op: it forks. Returns the exit status.
int main(int argc, char** argv);

}  // namespace headroom::runner
