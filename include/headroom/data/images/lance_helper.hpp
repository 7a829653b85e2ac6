// The Python process of lance_helper.py, and the messages that pass to and from it.
#pragma once

#include <headroom/config/c_strings.hpp>
#include <headroom/data/images/location.hpp>

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <lance_helper_source.hpp>

namespace headroom::images {

inline bool is_lance_version(const ListedFile& file) { return file.name.starts_with("_versions/"); }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) throw detail::errno_error();
  }
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() { close(number_); }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

class LanceHelper {
 public:
  struct Message {
    Json header;
    Buffer payload;
  };

  /// Each of the `channels` carries one request at a time. `s3` is for a table there.
  LanceHelper(const Options& options, std::optional<S3Access> s3, int channels)
      : address_(options.address()),
        s3_(std::move(s3)),
        login_(login_in(options.host.value_or(""))),
        // Lance retries by itself. This is the bound on all of that, with its pauses and the start of Python.
        patience_s_(static_cast<long>((options.retries + 1) * (options.timeout + 2)) + 20) {
    start(channels);
    ask(0, {{"do", "connect"},
            {"path", address_},
            {"storage", storage_options(options)},
            {"host", encode(options.host)},
            {"region", encode(options.region)},
            {"timeout", options.timeout},
            {"retries", options.retries}});
  }

  Message ask(std::size_t channel, const Json& header, std::string_view payload = {}) const {
    const int socket = channels_[channel].get();
    const std::string text = json_text(header);
    std::array<std::uint64_t, 2> lengths{text.size(), payload.size()};
    send_all(socket, {reinterpret_cast<const char*>(lengths.data()), sizeof lengths});
    send_all(socket, text);
    send_all(socket, payload);

    receive_all(socket, lengths.data(), sizeof lengths);
    std::string answer(lengths[0], '\0');
    receive_all(socket, answer.data(), answer.size());
    Buffer bytes = check(arrow::AllocateBuffer(static_cast<std::int64_t>(lengths[1]), arrow::system_memory_pool()));
    receive_all(socket, bytes->mutable_data(), lengths[1]);
    Json parsed = Json::parse(answer);
    if (parsed.contains("error")) fail(parsed["error"]);
    return {std::move(parsed), std::move(bytes)};
  }

  void kill() const { ::kill(process_.id, SIGKILL); }

 private:
  struct Process {
    pid_t id = 0;
    ~Process() {
      if (id > 0 && ::kill(id, SIGKILL) == 0) waitpid(id, nullptr, 0);
    }
  };

  /// With keys, or told to do without, and with a region, Lance never consults the AWS SDK's own sources.
  [[nodiscard]] Json storage_options(const Options& options) const {
    if (!s3_) return nullptr;
    const std::string timeout = fmt::format("{:.0f}ms", 1e3 * options.timeout);
    Json storage{{"aws_region", s3_->region},
                 {"aws_access_key_id", s3_->key},
                 {"aws_secret_access_key", s3_->secret},
                 {"aws_skip_signature", s3_->key.empty() ? "true" : "false"},
                 {"allow_http", s3_->endpoint.starts_with("http://") ? "true" : "false"},
                 {"timeout", timeout},
                 {"connect_timeout", timeout},
                 {"client_max_retries", std::to_string(options.retries)},
                 {"client_retry_timeout", std::to_string(patience_s_)}};
    if (!s3_->token.empty()) storage["aws_session_token"] = s3_->token;
    if (!s3_->endpoint.empty()) storage["aws_endpoint"] = s3_->endpoint;
    return storage;
  }

  static std::vector<std::string> environment() {
    // The current folder is no place to import from, and NumPy's idle threads would spin.
    std::vector<std::string> entries{"AWS_EC2_METADATA_DISABLED=true", "PYTHONSAFEPATH=1", "OPENBLAS_NUM_THREADS=1"};
    if (const std::string bundle = variable("AWS_CA_BUNDLE"); !bundle.empty())
      entries.push_back("SSL_CERT_FILE=" + bundle);
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (!std::string_view(*entry).starts_with("AWS_")) entries.emplace_back(*entry);
    }
    return entries;
  }

  void start(int channels) {
    const std::string python = first_set({variable("HEADROOM_PYTHON"), HEADROOM_LANCE_PYTHON});
    std::vector<std::string> words{python, "-c", lance_helper_source}, entries = environment();
    std::vector<Descriptor> far_ends;
    for (int i = 0; i < channels; ++i) {
      std::array<int, 2> ends{-1, -1};
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
      channels_.emplace_back(ends[0]);
      words.push_back(std::to_string(far_ends.emplace_back(ends[1]).get()));
      const timeval patience{patience_s_, 0};
      for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO}) setsockopt(ends[0], SOL_SOCKET, way, &patience, sizeof patience);
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const Descriptor& end : far_ends) posix_spawn_file_actions_adddup2(&actions, end.get(), end.get());
    // What its libraries log may quote a key, so it is shown only after a crash, and then without the keys.
    for (const int output : {STDOUT_FILENO, STDERR_FILENO})
      posix_spawn_file_actions_adddup2(&actions, log_.get(), output);
    const int error = posix_spawnp(&process_.id, python.c_str(), &actions, nullptr, c_strings(words).data(),
                                   c_strings(entries).data());
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
      fail(fmt::format("cannot start {}: {}; set HEADROOM_PYTHON", python, std::generic_category().message(error)));
  }

  void send_all(int socket, std::string_view rest) const {
    while (!rest.empty()) rest.remove_prefix(moved(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL)));
  }

  void receive_all(int socket, void* to, std::size_t count) const {
    for (std::size_t done = 0; done < count;)
      done += moved(recv(socket, static_cast<char*>(to) + done, count - done, 0));
  }

  [[nodiscard]] std::size_t moved(ssize_t result) const {
    if (result > 0 || (result < 0 && errno == EINTR)) return std::max<ssize_t>(result, 0);
    if (result < 0 && errno == EAGAIN) fail(fmt::format("no answer in {} s", patience_s_));
    std::string log(lseek(log_.get(), 0, SEEK_END), '\0');
    log.resize(std::max<ssize_t>(pread(log_.get(), log.data(), log.size(), 0), 0));
    const std::size_t line = log.size() < 2000 ? 0 : log.find('\n', log.size() - 2000);
    fail("the Lance helper ended: " + log.substr(std::min(line, log.size())));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    const std::string text = hidden(hidden(cause, variable("LANCEDB_API_KEY")), login_);
    throw input_error("{}: {}", address_, s3_ ? s3_->explained(text) : text);
  }

  std::string address_;
  std::optional<S3Access> s3_;
  std::string login_;
  long patience_s_;
  Descriptor log_{memfd_create("lance-helper-log", MFD_CLOEXEC)};
  std::vector<Descriptor> channels_;
  Process process_;
};

}  // namespace headroom::images
