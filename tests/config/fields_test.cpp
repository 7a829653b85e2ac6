#include <headroom/config/settings.hpp>
#include <headroom/result/result.hpp>
#include <headroom/result/statistics.hpp>

#include <doctest/doctest.h>

#include <random>

using namespace headroom;

TEST_CASE("amounts of memory read as people write them") {
  for (const char* text : {"4 GiB", "4GB", "4 gb", "4G", "4096 MiB", "4.0GiB", " 4 GiB "}) {
    CHECK(Bytes::parse(text).count == 4 * GiB);
  }
  for (const Json& bad : {Json(4), Json("4"), Json("four GiB"), Json("-1 GiB"), Json("4,5 GB"), Json("nan GB")}) {
    CHECK_THROWS_AS(Bytes::parse(bad), FieldError);
  }
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const Bytes amount{static_cast<std::int64_t>(random() % 5000) << (random() % 35)};
    CHECK(Bytes::parse(amount.text()).count == amount.count);
  }
}

TEST_CASE("a field error has the path, what was expected and what was seen") {
  CHECK_THROWS_WITH(decode<Settings>(Json::parse(R"({"timing": {"steps": 2.5}})")),
                    "timing.steps: expected an integer, saw 2.5");
  CHECK_THROWS_WITH(decode<Settings>(Json::parse(R"({"optimizer": {"rate": 1}})")),
                    "optimizer.rate: unknown key; valid: type, lr");
  CHECK_THROWS_WITH(decode<Settings>(Json::parse(R"({"mode": "eval"})")),
                    R"(mode: expected one of train, infer, load, saw "eval")");
}

TEST_CASE("a result survives JSON, with null for what was not measured") {
  Result result;
  result.cases.emplace_back().step_ms = series_of({3, 1, 2, 10});
  const Json json = encode(result);
  CHECK(json["cases"][0]["step_ms"]["median"] == 2.5);
  CHECK(json["cases"][0]["memory"]["allocated_bytes"].is_null());
  CHECK(encode(decode<Result>(json)) == json);
}
