// Which form of the ops runs, and a record of what really ran.
#pragma once

#include <headroom/config/settings.hpp>

#include <mutex>
#include <set>

namespace headroom::ops {

/// Selects the kernels until it is destroyed. It is process-wide, since autograd runs ops on threads of its own.
class KernelScope {
 public:
  explicit KernelScope(Kernels kernels, bool hopper = true)
      : kernels_(kernels), hopper_(hopper), outer_(std::exchange(current, this)) {}
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;
  ~KernelScope() { current = outer_; }

  /// Ops that were asked for as tuned and ran in stock form.
  [[nodiscard]] std::vector<std::string> stock_ops() const { return {stock_ops_.begin(), stock_ops_.end()}; }
  [[nodiscard]] std::vector<std::string> notes() const { return {notes_.begin(), notes_.end()}; }

 private:
  using Texts = std::set<std::string, std::less<>>;
  friend bool tuned();
  friend bool hopper_allowed();
  friend void ran_stock(std::string_view op);
  friend void note(std::string_view sentence);

  void add(Texts& texts, std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (!texts.contains(text)) texts.emplace(text);
  }

  static inline KernelScope* current = nullptr;
  Kernels kernels_;
  bool hopper_;
  KernelScope* outer_;
  std::mutex mutex_;
  Texts stock_ops_, notes_;
};

inline bool tuned() { return KernelScope::current != nullptr && KernelScope::current->kernels_ == Kernels::tuned; }

inline bool hopper_allowed() { return KernelScope::current == nullptr || KernelScope::current->hopper_; }

/// An op calls this on its stock path.
inline void ran_stock(std::string_view op) {
  if (tuned()) KernelScope::current->add(KernelScope::current->stock_ops_, op);
}

/// Puts a sentence into the notes of the case that is running.
inline void note(std::string_view sentence) {
  if (KernelScope::current != nullptr) KernelScope::current->add(KernelScope::current->notes_, sentence);
}

}  // namespace headroom::ops
