// What a reader must know about a whole run.
#pragma once

#include <headroom/config/settings.hpp>
#include <headroom/result/result.hpp>

namespace headroom {

inline void add_note(std::vector<std::string>& notes, std::string note) {
  if (std::ranges::find(notes, note) == notes.end()) notes.push_back(std::move(note));
}

/// `asked` still has the device as it was asked for, and `device` is the one that it came to.
inline void note_conditions(Result& result, const Settings& asked, const DeviceInfo& device) {
  if (device.id == "cpu") {
    if (same_name(asked.device, "auto")) {
      add_note(result.notes, "No GPU was found, so this ran on the CPU: memory and times are the CPU's, not a card's.");
    }
    if (asked.ranks > 1) add_note(result.notes, "Ranks on one CPU share its cores and memory.");
  } else if (asked.memory.budget && asked.memory.budget->count < device.memory_bytes) {
    add_note(result.notes, fmt::format("Memory is held to a budget of {}, but times are still those of the {}.",
                                       asked.memory.budget->text(), device.name));
  }
}

}  // namespace headroom
