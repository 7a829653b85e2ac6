// Readers fetch rows ahead of the step, and workers decode them into slots, a chunk of one batch at a time.
#pragma once

#include <headroom/data/images/decoder.hpp>
#include <headroom/data/images/order.hpp>
#include <headroom/measure/bench.hpp>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

namespace headroom::images {

class Pipeline final : public Loader {
 public:
  /// `decoding_for` is given the target that lives as long as this does.
  Pipeline(Store& store, const Options& options, Target target,
           const std::function<Decoding(const Target&)>& decoding_for)
      : store_(store),
        target_(std::move(target)),
        order_(store.count(), options.shuffle ? std::optional(options.shuffle_block) : std::nullopt, target_.seed,
               target_.share),
        decoding_(decoding_for(target_)),
        decoders_(options.workers.value_or(decoding_.workers)) {
    counts_.decoder = decoding_.name;
    counts_.workers = static_cast<int>(decoders_.size());
    counts_.readers = store.readers();
  }
  ~Pipeline() override {
    store_.cancel();
    stop();
  }

  void provide(Slot slot) override {
    const std::lock_guard lock(mutex_);
    run_.slots.push_back(slot);
    ++run_.provided;
    room_.notify_all();
    work_.notify_all();
    if (!threads_.empty()) return;
    for (int i = 0; i < counts_.readers; ++i) start([this] { read_pieces(); });
    for (auto& decoder : decoders_) start([this, &decoder] { decode_chunks(decoder); });
  }

  void take() override {
    std::unique_lock lock(mutex_);
    const Progress& oldest = run_.batches[run_.taken()];
    wait(lock, counts_.read_wait_s, [&] { return oldest.read == target_.items; });
    wait(lock, counts_.decode_wait_s, [&] { return oldest.decoded == target_.items; });
    run_.batches.erase(run_.taken());
    run_.slots.pop_front();
  }

  void settle() override {
    std::unique_lock lock(mutex_);
    wait(lock, counts_.decode_wait_s, [&] { return all_decoded(); });
  }

  void restock(const Loading& before, std::int64_t items) override {
    std::unique_lock lock(mutex_);
    run_.restocking = true;
    wait(lock, counts_.read_wait_s, [&] { return counts_.images - before.images >= items || run_.read >= wanted(); });
    run_.restocking = false;
    wait(lock, counts_.decode_wait_s, [&] { return decoded(counts_) - decoded(before) >= items || all_decoded(); });
  }

  void restart() override {
    stop();
    run_ = {};
  }

  [[nodiscard]] Loading counts() const override {
    const std::lock_guard lock(mutex_);
    Loading counts = counts_;
    counts.bytes = store_.traffic.bytes;
    counts.requests = store_.traffic.requests + store_.traffic.retries;
    if (store_.counts_retries()) counts.retries = store_.traffic.retries;
    return counts;
  }

 private:
  struct Stopped {};

  struct Chunk {
    std::vector<Encoded> items;
    std::size_t read = 0;
  };

  struct Progress {
    std::int64_t read = 0, decoded = 0;
  };

  /// All that a restart forgets. A chunk goes by the place of its first item.
  struct Run {
    std::deque<Slot> slots;
    std::map<std::int64_t, Progress> batches;
    std::map<std::int64_t, Chunk> chunks;
    std::set<std::int64_t> whole_chunks;
    std::int64_t provided = 0, claimed = 0, read = 0, decoded = 0, held_bytes = 0;
    bool stopping = false, restocking = false;

    [[nodiscard]] std::int64_t taken() const { return provided - std::ssize(slots); }
  };

  static std::int64_t decoded(const Loading& counts) { return counts.cpu_decoded + counts.gpu_decoded; }
  [[nodiscard]] bool all_decoded() const { return run_.decoded == run_.provided * target_.items; }

  /// The positions below this may be read: what the slots need, and enough beyond to hide a store's latency.
  [[nodiscard]] std::int64_t wanted() const {
    constexpr std::int64_t most_held_bytes = 256 * MiB, batches_ahead = 16, most_ahead = 4096;
    const std::int64_t needed = run_.provided * target_.items + order_.reach();
    return needed + (run_.held_bytes < most_held_bytes ? std::min(batches_ahead * target_.items, most_ahead) : 0);
  }

  void wait(std::unique_lock<std::mutex>& lock, double& waited_s, const auto& done) {
    const Stopwatch clock;
    progress_.wait(lock, [&] { return failure_ || done(); });
    if (failure_) std::rethrow_exception(failure_);
    waited_s += clock.seconds();
  }

  void start(std::function<void()> body) {
    threads_.emplace_back([this, body = std::move(body)] {
      try {
        body();
      } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): how a reader leaves the store's code
      } catch (...) {
        const std::lock_guard lock(mutex_);
        if (!failure_) failure_ = std::current_exception();
        progress_.notify_all();
      }
    });
  }

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      run_.stopping = true;
    }
    room_.notify_all();
    work_.notify_all();
    threads_.clear();
  }

  std::unique_lock<std::mutex> lock_when_wanted(std::int64_t position) {
    std::unique_lock lock(mutex_);
    room_.wait(lock, [&] { return run_.stopping || position < wanted(); });
    if (run_.stopping) throw Stopped{};
    return lock;
  }

  void read_pieces() {
    for (Rows rows;; rows.clear()) {
      std::int64_t position = 0;
      {
        const std::lock_guard turn(claiming_);  // so that one idle reader is woken for each piece, not hundreds
        position = run_.claimed;
        lock_when_wanted(position).unlock();
        do {
          rows.push_back(order_.row(run_.claimed++));
        } while (run_.claimed % order_.count() != 0 && store_.joins(rows, order_.row(run_.claimed)));
      }
      store_.read(rows, [&](Encoded item) { accept(position++, std::move(item)); });
    }
  }

  void accept(std::int64_t position, Encoded item) {
    if (item.label < 0 || (target_.classes && item.label >= *target_.classes)) {
      throw input_error("{}: the label is {}, and must be {}", store_.name_of(item.row), item.label,
                        item.label < 0 ? "0 or more" : fmt::format("below the model's {} classes", *target_.classes));
    }
    const std::int64_t place = order_.place(position), in_batch = place % target_.items;
    const std::int64_t in_chunk = in_batch % decoding_.images_at_once;
    const auto lock = lock_when_wanted(position);
    ++run_.read;
    ++counts_.images;
    counts_.image_bytes += std::ssize(item.bytes);
    run_.held_bytes += std::ssize(item.bytes);
    Chunk& chunk = run_.chunks[place - in_chunk];
    chunk.items.resize(std::min(decoding_.images_at_once, target_.items - (in_batch - in_chunk)));
    chunk.items[in_chunk] = std::move(item);
    if (++chunk.read == chunk.items.size()) {
      run_.whole_chunks.insert(place - in_chunk);
      if (place < run_.provided * target_.items) work_.notify_one();
    }
    if (++run_.batches[place / target_.items].read == target_.items || run_.restocking) progress_.notify_all();
  }

  void decode_chunks(std::unique_ptr<Decoder>& decoder) {
    if (!decoder) decoder = decoding_.make();
    for (std::unique_lock lock(mutex_);;) {
      work_.wait(lock, [&] {
        return run_.stopping ||
               (!run_.whole_chunks.empty() && *run_.whole_chunks.begin() < run_.provided * target_.items);
      });
      if (run_.stopping) return;
      const std::int64_t place = run_.whole_chunks.extract(run_.whole_chunks.begin()).value();
      const std::int64_t batch = place / target_.items, first = place % target_.items;
      std::vector<Encoded> items = std::move(run_.chunks.extract(place).mapped().items);
      const Slot slot = run_.slots[batch - run_.taken()];
      lock.unlock();

      const std::int64_t count = std::ssize(items);
      const std::int64_t on_card =
          decoder->decode(items, {slot.images + first * target_.image_bytes(), slot.labels + first});
      std::int64_t bytes = 0;
      for (const Encoded& item : items) bytes += std::ssize(item.bytes);
      items.clear();

      lock.lock();
      counts_.gpu_decoded += on_card;
      counts_.cpu_decoded += count - on_card;
      run_.decoded += count;
      run_.batches[batch].decoded += count;
      const std::int64_t wanted_before = wanted();
      run_.held_bytes -= bytes;
      if (wanted() > wanted_before) room_.notify_all();
      progress_.notify_all();
    }
  }

  Store& store_;
  Target target_;
  Order order_;
  Decoding decoding_;
  std::vector<std::unique_ptr<Decoder>> decoders_;

  mutable std::mutex mutex_;
  std::mutex claiming_;                             // guards `run_.claimed`
  std::condition_variable room_, work_, progress_;  // for readers, workers and the caller
  Run run_;
  Loading counts_;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace headroom::images
