// Tells runs that time on one card of each other. NVML cannot: in a container it does not say which process is which.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <string_view>

namespace headroom {

/// A shared lock on the card's own byte of /tmp. Any user may take it, it blocks nobody, and it leaves no file.
class CardClaim {
 public:
  explicit CardClaim(std::string_view pci_bus_id) {
    std::uint32_t hash = 0;
    for (const unsigned char c : pci_bus_id) hash = 131 * hash + c;
    byte_ = hash;
    struct flock shared = range(F_RDLCK);
    fcntl(folder_, F_OFD_SETLK, &shared);
  }
  CardClaim(const CardClaim&) = delete;
  CardClaim& operator=(const CardClaim&) = delete;
  ~CardClaim() { close(folder_); }

  [[nodiscard]] bool contested() const {
    struct flock sole = range(F_WRLCK);
    return fcntl(folder_, F_OFD_GETLK, &sole) == 0 && sole.l_type != F_UNLCK;
  }

 private:
  [[nodiscard]] struct flock range(short type) const {
    return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte_, .l_len = 1, .l_pid = 0};
  }

  int folder_ = open("/tmp", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  off_t byte_ = 0;
};

}  // namespace headroom
