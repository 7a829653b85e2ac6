// Where the names in an experiment file become types. Nothing past this compares names.
#pragma once

#include <headroom/config/job.hpp>
#include <headroom/data/stored_tensors.hpp>
#include <headroom/measure/fp8_support.hpp>
#include <headroom/measure/network_bench.hpp>
#include <headroom/measure/no_model.hpp>
#include <headroom/result/ranks.hpp>
#include <headroom/sweep/sweep.hpp>
#include <headroom/verify/model.hpp>

namespace headroom {

template <class D>
concept DataType = Record<typename D::Options> && requires(const typename D::Options& options, const Feed& feed) {
  { D::type } -> std::convertible_to<std::string_view>;
  { D::samples(options) } -> std::same_as<std::vector<Sample>>;
  { D::open(options, Sample{}, feed) } -> std::same_as<std::unique_ptr<Source>>;
};

/// A workload that is not a Network, and so measures itself.
template <class B>
concept OwnBench = std::derived_from<B, Bench> && Record<typename B::Options> &&
                   std::constructible_from<B, const typename B::Options&, const Job&, const DeviceInfo&>;

class Catalog {
 public:
  /// Each type is a precision, a model, a sweep or a data source. A name that is taken gets the new meaning.
  template <class... Types>
  Catalog& add() {
    (add_one(std::type_identity<Types>{}), ...);
    return *this;
  }

  void add_missing_model(std::string type, std::string how) {
    list(vocabulary_.models, {.type = std::move(type), .missing = std::move(how)});
  }
  void add_missing_data(std::string type, std::string how) {
    list(vocabulary_.data, {.type = std::move(type), .missing = std::move(how)});
  }

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }
  [[nodiscard]] bool is_network(const Job& job) const { return models_.contains(job.subject.model); }

  /// Throws InputError if the job's data has yet to be made.
  void expect_data(const Job& job) const {
    const Schema& schema = *std::ranges::find(vocabulary_.data, job.data_type, &Schema::type);
    if (schema.expect_present) schema.expect_present(job.data);
  }

  /// Throws FieldError if the job's model or device lacks its precision.
  void check_precision(const Job& job, const DeviceInfo& device) const {
    const std::string& model = job.subject.model;
    if (is_network(job)) check_fp8(precisions_.at(job.subject.precision), model, has_fp8_.at(model), device);
  }

  [[nodiscard]] std::size_t expected_requests(const Job& job) const {
    return sweeps_.at(job.sweep_type).expected(job.sweep);
  }

  void sweep(const Job& job, const Measure& measure, Result& result,
             const std::function<void(const Case&)>& recorded) const {
    sweeps_.at(job.sweep_type).drive(job, measure, result, recorded);
    recommend_for_all_ranks(result.recommendations.back());
  }

  /// Only a network can have `peers`.
  [[nodiscard]] std::unique_ptr<Bench> bench(const Job& job, const DeviceInfo& device, Peers* peers = nullptr) const {
    if (!is_network(job)) return benches_.at(job.subject.model)(job, device);
    NetworkFactory network = std::bind_front(factory(job), job.model);
    if (job.settings.mode == Mode::load) {
      network = [options = decode<NoModel::Options>(job.model, UnknownKeys::ignore)](c10::Device on) {
        return std::make_shared<NoModel>(options, on);
      };
    }
    return std::make_unique<NetworkBench>(network, source(job), precisions_.at(job.subject.precision), job.settings,
                                          device, peers);
  }

  [[nodiscard]] Verification check_numerics(const Job& job, const Heartbeat& heartbeat) const {
    verify::ModelUnderTest model{factory(job), job.model};
    if (job.data_type != detail::default_type("data")) {
      model.data = [open = source(job)](Network& network, std::int64_t items) {
        return open({network, items, c10::kCPU, c10::kDouble})->next();
      };
    }
    return verify::verify_model(model, precisions_.at(job.subject.precision), job.settings,
                                c10::Device(job.subject.device), heartbeat);
  }

 private:
  struct SweepEntry {
    std::function<std::size_t(const Json&)> expected;
    std::function<void(const Job&, const Measure&, Result&, const std::function<void(const Case&)>&)> drive;
  };

  static Json sweep_of_one_rank(const Job& job) {
    Json options = job.sweep;
    if (options.value("effective_batch", Json()).is_number_integer())
      options["effective_batch"] = Share{0, job.subject.ranks}.of(options["effective_batch"].get<std::int64_t>());
    return options;
  }

  static void list(std::vector<Schema>& schemas, Schema schema) {
    std::erase_if(schemas, [&](const Schema& other) { return other.type == schema.type; });
    schemas.push_back(std::move(schema));
  }

  template <Precision P>
  void add_one(std::type_identity<P> /*type*/) {
    if (precisions_.insert_or_assign(std::string(P::name), arithmetic_of<P>).second)
      vocabulary_.precisions.emplace_back(P::name);
  }

  template <Model M>
  void add_one(std::type_identity<M> /*type*/) {
    list(vocabulary_.models, schema_of<typename M::Options>(M::type));
    has_fp8_[std::string(M::type)] = HasFp8<M>;
    models_[std::string(M::type)] = make_model<M>;
  }

  template <OwnBench B>
  void add_one(std::type_identity<B> /*type*/) {
    Schema schema = schema_of<typename B::Options>(B::type);
    if constexpr (requires { &B::check; }) schema.check_job = &B::check;
    list(vocabulary_.models, std::move(schema));
    benches_[std::string(B::type)] = [](const Job& job, const DeviceInfo& device) {
      return std::make_unique<B>(decode<typename B::Options>(job.model), job, device);
    };
  }

  template <Sweep S>
  void add_one(std::type_identity<S> /*type*/) {
    using Options = typename S::Options;
    list(vocabulary_.sweeps, schema_of<Options>(S::type));
    sweeps_[std::string(S::type)] = {
        [](const Json& options) { return S(decode<Options>(options)).expected_requests(); },
        [](const Job& job, const Measure& measure, Result& result, const auto& recorded) {
          drive(S(decode<Options>(sweep_of_one_rank(job))), job.subject, measure, result, recorded);
        }};
  }

  template <DataType D>
  void add_one(std::type_identity<D> /*type*/) {
    using Options = typename D::Options;
    Schema schema = schema_of<Options>(D::type);
    schema.samples = [](const Json& options) { return D::samples(decode<Options>(options)); };
    if constexpr (requires { &D::expect_present; }) {
      schema.expect_present = [](const Json& options) { D::expect_present(decode<Options>(options)); };
    }
    list(vocabulary_.data, std::move(schema));
    sources_[std::string(D::type)] = [](const Job& job, const Feed& feed) {
      return D::open(decode<Options>(job.data), job.sample, feed);
    };
  }

  [[nodiscard]] verify::ModelFactory factory(const Job& job) const {
    return [make = models_.at(job.subject.model), weights = job.weights](const Json& options, c10::Device device) {
      std::shared_ptr<Network> network = make(options, device);
      if (weights) load_weights(*network, weights->value);
      return network;
    };
  }

  [[nodiscard]] SourceFactory source(const Job& job) const {
    return [open = sources_.at(job.data_type), job](Feed feed) {
      if (job.model.contains("classes") && job.model["classes"].is_number_integer())
        feed.classes = job.model["classes"].get<std::int64_t>();
      return open(job, feed);
    };
  }

  Vocabulary vocabulary_;
  std::map<std::string, Arithmetic> precisions_;
  std::map<std::string, verify::ModelFactory> models_;
  std::map<std::string, bool> has_fp8_;
  std::map<std::string, std::function<std::unique_ptr<Bench>(const Job&, const DeviceInfo&)>> benches_;
  std::map<std::string, SweepEntry> sweeps_;
  std::map<std::string, std::function<std::unique_ptr<Source>(const Job&, const Feed&)>> sources_;
};

}  // namespace headroom
