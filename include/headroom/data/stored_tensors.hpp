// A safetensors file's entries as tensors, and as a model's weights.
#pragma once

#include <headroom/data/safetensors.hpp>
#include <headroom/models/network.hpp>

#include <set>

namespace headroom {

/// A view of the bytes of the file at `path`, valid while it is open. It must not be written to.
inline Tensor view_of(const StoredTensor& stored, const std::filesystem::path& path) {
  static const std::map<std::string_view, c10::ScalarType> types{
      {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}, {"I64", at::kLong},
      {"I32", at::kInt},    {"I16", at::kShort}, {"I8", at::kChar},  {"U8", at::kByte},       {"BOOL", at::kBool}};
  const auto type = types.find(stored.dtype);
  if (type == types.end()) {
    throw detail::input_error("{}: tensors of type {} are not supported", path.string(), stored.dtype);
  }
  auto* const bytes = const_cast<std::byte*>(stored.bytes.data());
  if (reinterpret_cast<std::uintptr_t>(bytes) % c10::elementSize(type->second) == 0) {
    return at::from_blob(bytes, stored.shape, type->second);
  }
  Tensor aligned = at::empty(stored.shape, type->second);
  std::memcpy(aligned.data_ptr(), bytes, stored.bytes.size());
  return aligned;
}

/// Loads a `state_dict`, strictly: weights that were left random would give a wrong loss in silence.
inline void load_weights(Network& network, const std::filesystem::path& path) {
  const SafetensorsFile file(path);
  const auto refuse = [&](const std::string& problem) {
    throw InputError(fmt::format("{}: {}", path.string(), problem));
  };
  std::map<std::string, Tensor> targets;
  for (const auto& item : network.named_parameters()) targets[item.key()] = item.value();
  for (const auto& item : network.named_buffers()) targets[item.key()] = item.value();

  const at::NoGradGuard no_grad;
  std::set<const c10::TensorImpl*> loaded;  // a tied weight is stored under one of its names
  for (const auto& [name, stored] : file.tensors()) {
    if (!targets.contains(name)) refuse(fmt::format("the model has no \"{}\"", name));
    const Tensor& target = targets.at(name);
    if (target.sizes() != at::IntArrayRef(stored.shape)) {
      refuse(fmt::format("\"{}\" has the shape [{}], and the model's has [{}]", name, fmt::join(stored.shape, ", "),
                         fmt::join(target.sizes(), ", ")));
    }
    target.copy_(view_of(stored, path));
    loaded.insert(target.unsafeGetTensorImpl());
  }
  for (const auto& item : network.named_parameters()) {
    if (!loaded.contains(item.value().unsafeGetTensorImpl())) refuse(fmt::format("\"{}\" is missing", item.key()));
  }
}

}  // namespace headroom
