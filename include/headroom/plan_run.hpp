// Runs a plan's jobs, each case in a child, and saves the result after each.
#pragma once

#include <headroom/config/plan.hpp>
#include <headroom/isolator.hpp>
#include <headroom/measure/device_choice.hpp>
#include <headroom/measure/repeats.hpp>
#include <headroom/ranks/cluster.hpp>
#include <headroom/report/output_folder.hpp>
#include <headroom/report/progress.hpp>
#include <headroom/result/conditions.hpp>
#include <headroom/result/share.hpp>

namespace headroom {

class PlanRun {
 public:
  /// Finds the devices, and throws InputError if the plan names one that is not there, or that lacks its precision.
  /// The process must have run no tensor op and must not have started CUDA, or its children would hang.
  PlanRun(Plan plan, const Catalog& catalog, ranks::Cluster& cluster, const std::vector<std::string>& command)
      : jobs_(std::move(plan.jobs)), catalog_(catalog), cluster_(cluster), isolator_(catalog, [this] { wait(); }) {
    const auto on_cpu = [](const Job& job) { return same_name(job.settings.device, "cpu"); };
    result_.started = utc_now();
    result_.command = without_secrets(command).get<std::vector<std::string>>();
    result_.complete = false;
    result_.experiment = std::move(plan.experiment);
    result_.notes = std::move(plan.notes);
    result_.machine = isolator_.machine(!std::ranges::all_of(jobs_, on_cpu));
    for (Job& job : jobs_) {
      try {
        job.subject.device = resolve_device(job.settings.device, result_.machine);
        catalog.check_precision(job, device_of(job));
        cluster_.check(job, result_.machine);
      } catch (const FieldError& error) {
        const std::string& where = error.key == "ranks"       ? job.ranks_where
                                   : error.key == "precision" ? job.precision_where
                                                              : job.device_where;
        throw InputError(fmt::format("{}: {}", where, error.what()));
      }
      note_conditions(result_, job.settings, device_of(job));
      job.settings.device = job.subject.device;
      if (job.data_type == detail::default_type("data")) synthetic_.insert(job.subject.data);
    }
    drop_repeated_jobs(jobs_);
  }

  [[nodiscard]] const std::vector<Job>& jobs() const { return jobs_; }
  [[nodiscard]] const Result& result_so_far() const { return result_; }

  /// Finishes the result that `folder` holds, if it holds one. After a signal, the result is not `complete`.
  Result run(const OutputFolder& folder) {
    if (std::filesystem::exists(folder.result_file())) resume(folder.result_file());
    folder.save(result_);
    std::erase_if(jobs_, [&](const Job& job) { return has(result_.recommendations, job); });
    std::size_t cases_after = 0;
    for (const Job& job : jobs_) {
      cases_after += catalog_.expected_requests(job);
      if (!catalog_.is_network(job)) {
        progress_.say(
            fmt::format("{}: the program will be run several times, and will write whatever it writes each time.",
                        job.subject.workload));
      }
    }
    try {
      for (const Job& job : jobs_) {
        cases_after -= catalog_.expected_requests(job);
        progress_.start_sweep(catalog_.expected_requests(job), cases_after);
        run_job(job, folder);
      }
      result_.complete = true;
    } catch (const Interrupted&) {
      progress_.say("Interrupted.");
    } catch (const std::system_error&) {
      progress_.clear();
      throw;
    }
    progress_.clear();
    add_shares_of_synthetic(result_.cases, synthetic_);
    add_scaling(result_.cases);
    folder.save_with_reports(result_);
    return result_;
  }

 private:
  static bool has(const auto& records, const Job& job) {
    return std::ranges::any_of(records, [&](const Subject& subject) { return subject == job.subject; });
  }

  void wait() {
    progress_.refresh();
    cluster_.show_life();
  }

  Case measure_once(const Job& job, const Request& request) {
    if (!job.settings.is_parallel()) return isolator_.measure(job, device_of(job), request);
    isolator_.retire_if_used();
    return cluster_.measure(job, request, [this] { wait(); });
  }

  [[nodiscard]] const DeviceInfo& device_of(const Job& job) const { return *result_.machine.find(job.subject.device); }

  void resume(const std::filesystem::path& file) {
    Result earlier = load_result(file);
    const auto refuse = [&](const std::string& why) {
      throw InputError(fmt::format("{}: cannot resume it: {}", file.string(), why));
    };
    if (const Json changes = Json::diff(earlier.experiment, result_.experiment); !changes.empty()) {
      refuse(fmt::format("it is of another experiment ({} differs)", changes[0]["path"].get<std::string>()));
    }
    const auto conditions = [](const Machine& machine) {
      std::string text =
          fmt::format("torch {}, headroom {}", machine.torch.value_or("?"), machine.headroom.value_or("?"));
      for (const DeviceInfo& device : machine.devices) text += ", " + device.name;
      return text;
    };
    if (conditions(earlier.machine) != conditions(result_.machine)) {
      refuse(fmt::format("it was measured with {}, and this is {}", conditions(earlier.machine),
                         conditions(result_.machine)));
    }
    finished_ = earlier.cases;
    result_ = std::move(earlier);
  }

  /// The case of the run being resumed that answers `request`.
  [[nodiscard]] const Case* finished(const Job& job, const Request& request) const {
    const auto found = std::ranges::find_if(finished_, [&](const Case& earlier) {
      const bool timed_so =
          earlier.purpose == Purpose::timed && (!request.fresh || earlier.isolation == Isolation::fresh_process);
      return earlier.batch == request.batch && (request.purpose == Purpose::probe || timed_so) &&
             static_cast<const Subject&>(earlier) == job.subject;
    });
    return found == finished_.end() ? nullptr : &*found;
  }

  void run_job(Job job, const OutputFolder& folder) {
    job.log_folder = {std::filesystem::absolute(folder.path() / "logs")};
    if (job.settings.verify && !has(result_.verifications, job)) {
      progress_.start("verifying " + short_label(job));
      const Verification& found = result_.verifications.emplace_back(isolator_.check_numerics(job));
      progress_.say(fmt::format("{}: {}", short_label(job), found.passed ? "PASS" : "FAIL"));
      folder.save(result_);
    }
    const Measure once = [&](const Request& request) { return measure_once(job, request); };
    const Measure measure = [&](const Request& request) {
      if (const Case* earlier = finished(job, request)) return *earlier;
      progress_.start(fmt::format("{}, batch {}", short_label(job), request.batch));
      return measure_repeatedly(request, job.settings.timing.repeats, once);
    };
    catalog_.sweep(job, measure, result_, [&](const Case& measured) {
      folder.save_progress(result_, &measured);
      progress_.finish(job, measured);
    });
    folder.save_progress(result_);
    cluster_.disband();
  }

  std::vector<Job> jobs_;
  const Catalog& catalog_;
  ranks::Cluster& cluster_;
  Progress progress_;
  Isolator isolator_;
  Result result_;
  std::vector<Case> finished_;
  std::set<std::string> synthetic_;  // the names of such sources
};

}  // namespace headroom
