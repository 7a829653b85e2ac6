// How to reach a bucket, and Arrow's client for it.
#pragma once

#include <headroom/data/images/arrow.hpp>
#include <headroom/data/images/aws_profile.hpp>
#include <headroom/data/images/hidden.hpp>

#include <arrow/filesystem/s3fs.h>
#include <arrow/io/type_fwd.h>
#include <unistd.h>

#include <random>

namespace headroom::images {

/// While it lives, the AWS SDK asks no metadata service for keys or a region. It has no switch but these variables.
class WithoutMetadata {
 public:
  WithoutMetadata() {
    for (const char* name :
         {disabled, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"}) {
      before_.emplace_back(name, variable(name));
      unsetenv(name);
    }
    setenv(disabled, "true", 1);
  }
  WithoutMetadata(const WithoutMetadata&) = delete;
  WithoutMetadata& operator=(const WithoutMetadata&) = delete;
  ~WithoutMetadata() {
    for (const auto& [name, value] : before_) value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  }

 private:
  static constexpr const char* disabled = "AWS_EC2_METADATA_DISABLED";
  std::vector<std::pair<const char*, std::string>> before_;
};

/// Found once, and then handed to each client, so that none goes looking for itself. The keys are empty if anonymous.
struct S3Access {
  std::string endpoint, region, key, secret, token;

  explicit S3Access(const Options& options) {
    std::optional<WithoutMetadata> quiet(std::in_place);
    start_sdk();
    const AwsProfile profile;
    endpoint = profile.endpoint();
    while (endpoint.ends_with('/')) endpoint.pop_back();
    if (!endpoint.empty() && endpoint.find("://") == std::string::npos) endpoint.insert(0, "https://");
    if (options.instance_role) quiet.reset();
    if (!options.anonymous) find_keys(profile, options.instance_role);

    if (!quiet) quiet.emplace();
    region = profile.region();
    if (!region.empty()) return;
    const std::string path = options.path.text().substr(s3_scheme.size());
    region = endpoint.empty() ? check(arrow::fs::ResolveS3BucketRegion(path.substr(0, path.find('/')))) : "us-east-1";
  }

  /// A server's message may quote the key.
  [[nodiscard]] std::string explained(const std::string& failure) const {
    std::string text =
        fmt::format("{} (at {}, in the region {})", failure, endpoint.empty() ? "AWS" : endpoint, region);
    for (const std::string& each : {token, secret, key, login_in(endpoint)}) text = hidden(text, each);
    return text;
  }

 private:
  /// It must be shut down before any of Arrow's static objects go. The main thread's own objects go earlier still.
  static void start_sdk() {
    thread_local const struct Shutdown {
      ~Shutdown() {
        if (gettid() == getpid()) (void)arrow::fs::EnsureS3Finalized();
      }
    } shutdown;
    check(arrow::fs::EnsureS3Initialized());
  }

  void find_keys(const AwsProfile& profile, bool instance_role) {
    const auto take = [&](std::string its_key, std::string its_secret, std::string its_token) {
      key = std::move(its_key);
      secret = std::move(its_secret);
      token = std::move(its_token);
      return !key.empty() && !secret.empty();
    };
    if (take(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"))) return;
    if (profile["role_arn"].empty() &&
        take(profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]))
      return;
    if (instance_role || !profile.uses_instance_role()) {
      const auto chain = arrow::fs::S3Options::Defaults();  // single sign-on, a credential process, a role
      std::string found = chain.GetAccessKey();
      if (!found.empty() && take(std::move(found), chain.GetSecretKey(), chain.GetSessionToken())) return;
    }
    throw input_error("no AWS keys were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE{}",
                      instance_role ? "" : "; or in [data] set instance_role = true, or anonymous = true");
  }
};

/// Retries what may pass (throttling, a server's error, a lost or stalled connection) after a pause that doubles.
class Retries final : public arrow::fs::S3RetryStrategy {
 public:
  Retries(int most, Traffic& traffic) : most_(most), traffic_(traffic) {}

  bool ShouldRetry(const AWSErrorDetail& error, std::int64_t attempted) override {
    const bool again = error.should_retry && attempted < most_ && !traffic_.cancelled;
    traffic_.retries += again ? 1 : 0;
    return again;
  }

  /// At random in its upper half, or hundreds of throttled readers would all come back together.
  std::int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/, std::int64_t attempted) override {
    const unsigned half_ms = 50U << std::min<std::int64_t>(attempted, 5);
    return half_ms + std::random_device()() % half_ms;
  }

 private:
  int most_;
  Traffic& traffic_;
};

inline std::shared_ptr<arrow::fs::FileSystem> s3_client(const S3Access& access, const Options& options,
                                                        Traffic& traffic) {
  const WithoutMetadata quiet;
  using arrow::fs::S3Options;
  S3Options s3 =
      access.key.empty() ? S3Options::Anonymous() : S3Options::FromAccessKey(access.key, access.secret, access.token);
  s3.region = access.region;
  if (const std::size_t end = access.endpoint.find("://"); end != std::string::npos) {
    s3.scheme = access.endpoint.substr(0, end);
    s3.endpoint_override = access.endpoint.substr(end + 3);
  }
  s3.tls_ca_file_path = variable("AWS_CA_BUNDLE");
  // A wheel's OpenSSL does not know where this system keeps its certificates.
  for (const char* usual : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (s3.tls_ca_file_path.empty() && std::filesystem::exists(usual)) s3.tls_ca_file_path = usual;
  }
  s3.connect_timeout = s3.request_timeout = options.timeout;
  s3.retry_strategy = std::make_shared<Retries>(options.retries, traffic);
  s3.allow_delayed_open = true;  // so that a small object is one request
  s3.background_writes = false;
  // Arrow opens as many connections as this pool may have threads.
  check(arrow::io::SetIOThreadPoolCapacity(512));
  return check(arrow::fs::S3FileSystem::Make(s3));
}

}  // namespace headroom::images
