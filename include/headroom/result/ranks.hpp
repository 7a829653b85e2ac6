// One case from those of its ranks, and how well more ranks pay.
#pragma once

#include <headroom/result/conditions.hpp>
#include <headroom/result/statistics.hpp>

#include <numeric>

namespace headroom {

inline void name_worst_rank(Case& measured, std::size_t rank, std::size_t ranks) {
  measured.worst_rank = rank;
  if (measured.message && ranks > 1) measured.message = fmt::format("rank {}: {}", rank, *measured.message);
}

namespace detail {
/// The rank that the others wait for is the one that itself waits least. Where none waits, it is the last to finish.
inline const Case& slowest_rank(const std::vector<Case>& ranks) {
  return *std::ranges::min_element(ranks, {}, [](const Case& each) {
    const auto& waits = each.exposed_communication_ms;
    return waits ? std::reduce(waits->samples.begin(), waits->samples.end()) : -each.window_s.value_or(0);
  });
}

/// The least safe rank: cards may differ, so that is not always the one that holds most.
inline std::size_t worst_rank(const std::vector<Case>& ranks) {
  const auto risk = [](const Case& each) {
    return std::pair(each.status,
                     static_cast<double>(*each.memory.process_bytes) / static_cast<double>(*each.memory.budget_bytes));
  };
  return std::ranges::max_element(ranks, {}, risk) - ranks.begin();
}

inline void merge_rates(const std::vector<Case>& ranks, Case& merged) {
  const Case& last = *std::ranges::max_element(ranks, {}, &Case::window_s);
  const auto count = static_cast<double>(ranks.size());
  merged.window_s = last.window_s;
  merged.items_per_s = count * *last.items_per_s;
  if (last.tflops) merged.tflops = count * *last.tflops;
  merged.peak_tflops = 0;
  for (const Case& each : ranks) {
    merged.peak_tflops =
        merged.peak_tflops && each.peak_tflops ? *merged.peak_tflops + *each.peak_tflops : std::optional<double>();
  }
  merged.mfu = merged.peak_tflops ? *merged.tflops / *merged.peak_tflops : std::optional<double>();
}

/// What other ranks wait beyond the least is for the slowest to compute, and no faster link would save it.
inline void merge_communication(const std::vector<Case>& ranks, Case& merged) {
  std::vector<double> least = merged.exposed_communication_ms->samples;
  for (const Case& each : ranks) {
    for (std::size_t step = 0; step < least.size(); ++step) {
      least[step] = std::min(least[step], each.exposed_communication_ms->samples.at(step));
    }
  }
  merged.exposed_communication_ms = series_of(std::move(least));
}

inline void merge_losses(const std::vector<Case>& ranks, Case& merged) {
  for (const auto end : {&Loss::first, &Loss::last}) {
    double sum = 0;
    for (const Case& each : ranks) sum += *(*each.loss.*end);
    *merged.loss.*end = sum / static_cast<double>(ranks.size());
  }
}

/// The counts add up. The waits run side by side, so they stay those of the slowest rank.
inline void merge_loading(const std::vector<Case>& ranks, Case& merged) {
  const Loading slowest = *merged.loading;
  merged.loading->add(slowest, -1);
  for (const Case& each : ranks) merged.loading->add(*each.loading);
  merged.loading->read_wait_s = slowest.read_wait_s;
  merged.loading->decode_wait_s = slowest.decode_wait_s;
}

/// Clocks stay those of the slowest rank's card, but any card may have had company.
inline void merge_cards(const std::vector<Case>& ranks, Case& merged) {
  CardState& card = *merged.card;
  card.other_processes.clear();
  card.joules_per_item = 0;
  for (const Case& each : ranks) {
    const CardState& own = *each.card;
    for (const OtherProcess& other : own.other_processes) {
      if (std::ranges::count(card.other_processes, other.pid, &OtherProcess::pid) == 0)
        card.other_processes.push_back(other);
    }
    card.others_bytes = std::max(card.others_bytes, own.others_bytes);
    card.other_run = std::max(card.other_run, own.other_run);
    card.joules_per_item = card.joules_per_item && own.joules_per_item
                               ? *card.joules_per_item + *own.joules_per_item / static_cast<double>(ranks.size())
                               : std::optional<double>();
  }
}
}  // namespace detail

/// All of `ranks` ran, and each lists itself in `each_rank`. Times are the slowest's, and memory the least safe's.
inline Case merge_ranks(const std::vector<Case>& ranks) {
  Case merged = detail::slowest_rank(ranks);
  const std::size_t worst = detail::worst_rank(ranks);
  merged.status = ranks[worst].status;
  merged.message = ranks[worst].message;
  merged.memory = ranks[worst].memory;
  name_worst_rank(merged, worst, ranks.size());
  merged.stable = ranks[0].stable;  // which decided when to stop
  merged.each_rank.clear();
  for (const Case& each : ranks) {
    RankFigures& figures = merged.each_rank.emplace_back(each.each_rank.at(0));
    figures.allocated_bytes = each.memory.allocated_bytes;
    figures.process_bytes = each.memory.process_bytes;
    figures.budget_bytes = each.memory.budget_bytes;
    if (each.exposed_communication_ms) figures.waiting_ms = each.exposed_communication_ms->median;
    for (const std::string& note : each.notes) add_note(merged.notes, note);
    for (const std::string& op : each.stock_ops) add_note(merged.stock_ops, op);
  }
  if (merged.items_per_s) detail::merge_rates(ranks, merged);
  if (merged.exposed_communication_ms) detail::merge_communication(ranks, merged);
  if (merged.loss) detail::merge_losses(ranks, merged);
  if (merged.loading) detail::merge_loading(ranks, merged);
  if (merged.card) detail::merge_cards(ranks, merged);
  return merged;
}

/// Each rank's throughput, over that in the case with the fewest ranks that is otherwise the same.
inline void add_scaling(std::vector<Case>& cases) {
  if (std::ranges::all_of(cases, [](const Case& each) { return each.ranks == 1; })) return;
  std::map<std::string, std::vector<Case*>> alike;
  for (Case& each : cases) {
    if (!ran(each.status) || !each.items_per_s) continue;
    Subject subject = each;
    subject.ranks = 1;
    alike[fmt::format("{} {} {}", each.batch, each.micro_batches, json_text(encode(subject)))].push_back(&each);
  }
  const auto rate = [](const Case* each) { return *each->items_per_s / static_cast<double>(each->ranks); };
  for (const auto& [key, group] : alike) {
    const Case* base = std::ranges::min(group, {}, [](const Case* each) { return each->ranks; });
    for (Case* each : group) {
      if (each != base) each->scaling = Scaling{rate(each) / rate(base), base->ranks};
    }
  }
}

/// A sweep knows of one rank, so it was given that rank's part of `effective_batch`.
inline void recommend_for_all_ranks(Recommendation& found) {
  if (found.ranks == 1) return;
  found.reason += fmt::format(" Sizes are those of each of the {} ranks", found.ranks);
  if (found.effective_batch) {
    *found.effective_batch *= found.ranks;
    found.reason += fmt::format(", which together make {}", *found.effective_batch);
  }
  found.reason += '.';
}

}  // namespace headroom
