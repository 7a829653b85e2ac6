// Ranks on LibTorch's c10d: NCCL between cards, and Gloo between CPUs. Link headroom::ranks.
#pragma once

#include <headroom/ranks/gradient_buckets.hpp>
#include <headroom/ranks/transport.hpp>

#include <netinet/in.h>
#include <sys/socket.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#ifdef USE_C10D_NCCL  // LibTorch 2.16 has no such header
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace headroom::ranks {

using Store = c10::intrusive_ptr<c10d::Store>;

/// Throws where the store cannot be reached.
inline Store store_of(const Launch& launch, const std::string& prefix) {
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(launch.port);
  options.timeout = launch_patience;
  return c10::make_intrusive<c10d::PrefixStore>(fmt::format("headroom/{}/{}", launch.prefix, prefix),
                                                c10::make_intrusive<c10d::TCPStore>(launch.host, options));
}

class C10dPeers final : public Peers {
 public:
  C10dPeers(Seat seat, c10::Device device, const Settings& settings)
      : Peers(seat.share),
        seat_(std::move(seat)),
        device_(device),
        options_(settings.parallel),
        // The runner ends a case that hangs, and must be the first to give up. A year is within any clock's range.
        timeout_(std::chrono::seconds(60 + std::llround(std::min(2 * settings.timing.timeout, 3e7)))) {}

  bool connect() override {
    if (group_) return false;
    const auto rank = static_cast<int>(share.rank), size = static_cast<int>(share.ranks);
    const Store store = seat_.launch ? store_of(*seat_.launch, seat_.meeting)
                                     : Store(c10::make_intrusive<c10d::FileStore>(seat_.meeting, size));
    store->setTimeout(timeout_);
    const auto type = device_.is_cuda() ? c10d::ProcessGroup::NCCL : c10d::ProcessGroup::GLOO;
    group_ = c10::make_intrusive<c10d::ProcessGroup>(store, rank, size);
    group_->setDefaultBackend(type);
    group_->setBackend(device_.type(), type, backend(store, rank, size));
    any(false);  // NCCL takes its memory on first use
    return true;
  }

  bool any(bool holds) override {
    std::vector<Tensor> votes{at::full({1}, holds ? 1 : 0, at::device(device_).dtype(at::kInt))};
    group_->allreduce(votes)->wait();
    return votes[0].item<int>() > 0;
  }

  void copy_state(Network& network) override {
    broadcast(group_, network.parameters());
    broadcast(group_, network.buffers());
  }

  std::unique_ptr<GradientExchange> exchange(Network& network) override {
    return std::make_unique<GradientBuckets>(group_, network, device_, options_);
  }

 private:
  [[nodiscard]] c10::intrusive_ptr<c10d::Backend> backend([[maybe_unused]] const Store& store,
                                                          [[maybe_unused]] int rank, [[maybe_unused]] int size) const {
    [[maybe_unused]] const bool one_node = !seat_.launch || seat_.launch->one_node();
#ifdef USE_C10D_NCCL
    if (device_.is_cuda()) {
      if (one_node) {
        setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
        setenv("NCCL_NET", "Socket", 1);  // for cards that can use neither each other's memory nor the host's
      }
      // A failure leaves a flag in the launch's store, outside our prefix, on which later cases would dump and abort.
      setenv("TORCH_NCCL_DUMP_ON_TIMEOUT", "0", 1);
      const auto options = c10d::ProcessGroupNCCL::Options::create();
      options->timeout = timeout_;
      return c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, size, options);
    }
#endif
#ifdef USE_C10D_GLOO
    if (device_.is_cpu()) {
      using Gloo = c10d::ProcessGroupGloo;
      const auto options = one_node ? Gloo::Options::create(timeout_) : Gloo::Options::create_default(timeout_);
      if (one_node) options->devices = {Gloo::createDeviceForHostname(loopback)};
      return c10::make_intrusive<Gloo>(store, rank, size, options);
    }
#endif
    throw InputError(fmt::format("this rank's build has no {}", backend_name(device_.is_cuda())));
  }

  Seat seat_;
  c10::Device device_;
  ParallelOptions options_;
  std::chrono::milliseconds timeout_;
  Group group_;
};

class C10dBoard final : public Board {
 public:
  explicit C10dBoard(const Launch& launch) : where_(fmt::format("{}:{}", launch.host, launch.port)) {
    reaching([&] { store_ = store_of(launch, "board"); });
  }

  void write(const std::string& key, const Json& value) override {
    reaching([&] { store_->set(key, json_text(value)); });
  }

  Json read(const std::string& key) override {
    Json value;
    reaching([&] {
      if (store_->check({key})) value = Json::parse(store_->get(key));
    });
    return value;
  }

 private:
  void reaching(const std::function<void()>& use) const {
    try {
      use();
    } catch (const c10::Error& error) {
      throw std::runtime_error(
          fmt::format("cannot reach the other ranks through {}: {}", where_, error.what_without_backtrace()));
    }
  }

  std::string where_;
  Store store_;
};

class C10dTransport final : public Transport {
 public:
  [[nodiscard]] std::optional<std::string> missing([[maybe_unused]] bool on_card) const override {
#ifndef USE_C10D_NCCL
    if (on_card) return "build against a LibTorch that has NCCL and its header, as the CUDA wheel of 2.11 does";
#endif
#ifndef USE_C10D_GLOO
    if (!on_card) return "install Gloo's headers (libgloo-dev), and build again against a LibTorch that has Gloo";
#endif
    return std::nullopt;
  }

  [[nodiscard]] std::unique_ptr<Peers> peers(const Seat& seat, c10::Device device,
                                             const Settings& settings) const override {
    return std::make_unique<C10dPeers>(seat, device, settings);
  }

  [[nodiscard]] std::unique_ptr<Board> board(const Launch& launch) const override {
    return std::make_unique<C10dBoard>(launch);
  }

  void serve(const Launch& launch) const override {
    c10d::TCPStoreOptions options;
    options.port = static_cast<std::uint16_t>(launch.port);
    options.isServer = true;
    if (launch.one_node()) options.masterListenFd = bind_loopback(options.port);  // c10d would take every interface
    try {
      static const auto server = c10::make_intrusive<c10d::TCPStore>(launch.host, options);
    } catch (const c10::Error& error) {
      throw std::runtime_error(error.what_without_backtrace());
    }
  }

 private:
  static int bind_loopback(std::uint16_t port) {
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
    return listener;
  }
};

}  // namespace headroom::ranks
