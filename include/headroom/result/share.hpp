// A source's throughput as a share of that on synthetic data.
#pragma once

#include <headroom/result/case.hpp>

#include <set>

namespace headroom {

/// `synthetic` holds the names that synthetic sources go by. Cases pair up when they differ in their data alone.
inline void add_shares_of_synthetic(std::vector<Case>& cases, const std::set<std::string>& synthetic) {
  const auto key = [](const Case& measured) {
    Subject subject = measured;
    subject.data.clear();
    subject.settings = Json::object();
    for (const auto& each : measured.settings.items()) {
      if (!each.key().starts_with("data.")) subject.settings[each.key()] = each.value();
    }
    return fmt::format("{} {} {}", measured.batch, measured.micro_batches, json_text(encode(subject)));
  };
  const auto real = [&](const Case& each) { return !synthetic.contains(each.data); };
  if (synthetic.empty() || std::ranges::none_of(cases, real)) return;
  std::map<std::string, double> rates;
  for (const Case& each : cases) {
    if (!real(each) && ran(each.status) && each.items_per_s) rates.emplace(key(each), *each.items_per_s);
  }
  for (Case& each : cases) {
    const auto rate = real(each) && ran(each.status) && each.items_per_s ? rates.find(key(each)) : rates.end();
    if (rate != rates.end()) each.share_of_synthetic = *each.items_per_s / rate->second;
  }
}

}  // namespace headroom
