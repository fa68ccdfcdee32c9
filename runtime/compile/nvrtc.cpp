#include "runtime/compile/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <mutex>

#include "base/ptxas_log.h"
#include "runtime/compile/disk_cache.h"
#include "runtime/device/cuda_context.h"
#include "runtime/device/shared_library.h"
#include "runtime/environment.h"

namespace kerf {
namespace {

constexpr std::string_view kArchitectureOption = "--gpu-architecture=sm_";

struct Nvrtc {
  SharedLibrary library;

  KERF_IMPORT(nvrtcVersion);
  KERF_IMPORT(nvrtcGetErrorString);
  KERF_IMPORT(nvrtcCreateProgram);
  KERF_IMPORT(nvrtcDestroyProgram);
  KERF_IMPORT(nvrtcCompileProgram);
  KERF_IMPORT(nvrtcGetProgramLogSize);
  KERF_IMPORT(nvrtcGetProgramLog);
  KERF_IMPORT(nvrtcGetPTXSize);
  KERF_IMPORT(nvrtcGetPTX);
  KERF_IMPORT(nvrtcGetCUBINSize);
  KERF_IMPORT(nvrtcGetCUBIN);

  Toolkit toolkit = {
      fmt::format("nvrtc {}.{} ({} bytes)", version().first, version().second, std::filesystem::file_size(file())),
      file()};

  std::pair<int, int> version() const {
    std::pair<int, int> version;
    nvrtcVersion(&version.first, &version.second);
    return version;
  }

  std::filesystem::path file() const {
    Dl_info found{};
    dladdr(reinterpret_cast<void*>(nvrtcVersion), &found);
    return std::filesystem::absolute(found.dli_fname);
  }

  // NVRTC asks the loader for these by name alone, which finds them only in a toolkit that the system knows of.
  void load_builtins() const {
    const auto [major, minor] = version();
    dlopen(file().replace_filename(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(),
           RTLD_NOW | RTLD_LOCAL);
  }
};

Nvrtc load_nvrtc(int driver_version) {
  const int release = driver_version / 1000;
  std::string first_failure;
  std::string too_new;
  for (const std::string& path : environment::nvrtc_libraries()) {
    try {
      Nvrtc api{SharedLibrary(path)};
      const auto [major, minor] = api.version();
      if (major <= release) return api;
      if (too_new.empty()) too_new = fmt::format("{}.{}", major, minor);
    } catch (const Error& error) {
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  if (too_new.empty())
    fail("cannot load NVRTC: {}; set KERF_NVRTC or CUDA_HOME, or run scripts/build.sh", first_failure);
  fail(
      "the driver is for CUDA {0}.{1}, and cannot load the kernels of NVRTC {2}; update it, set KERF_NVRTC to an "
      "NVRTC {0}, or let scripts/build.sh install one",
      release, driver_version % 1000 / 10, too_new);
}

const Nvrtc& nvrtc(const Device& device) {
  static std::mutex mutex;
  static std::map<int, Nvrtc> by_driver;
  const std::shared_ptr<const CudaContext> context = device.context();
  const int version = context != nullptr ? context->driver().version() : std::numeric_limits<int>::max();
  const std::scoped_lock lock(mutex);
  if (!by_driver.contains(version)) by_driver.emplace(version, load_nvrtc(version)).first->second.load_builtins();
  return by_driver.at(version);
}

std::string fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*), bool is_text) {
  size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) get(program, bytes.data());
  if (is_text && size > 0) bytes.pop_back();
  return bytes;
}

}  // namespace

const Toolkit& nvrtc_toolkit(const Device& device) { return nvrtc(device).toolkit; }

bool takes_large_parameters(const Device& device) {
  const std::shared_ptr<const CudaContext> context = device.context();
  return (context == nullptr || context->driver().version() >= 12010) && nvrtc(device).version() >= std::pair(12, 1);
}

std::vector<std::string> compile_options(const Target& target, std::string_view source) {
  // Later architectures lack that instruction, so it has to be asked for.
  const std::string_view suffix = source.find("wgmma.") != std::string_view::npos ? "a" : "";
  std::vector<std::string> options = {fmt::format("{}{}{}", kArchitectureOption, target.compute_capability, suffix),
                                      "--std=c++17", "--fmad=false"};
  std::ranges::copy(environment::nvrtc_options(), std::back_inserter(options));
  return options;
}

Compiled compile(const std::string& name, const std::string& source, const Device& device, Image image,
                 const std::vector<std::string>& further_options) {
  const Nvrtc& api = nvrtc(device);
  std::vector<std::string> options = compile_options(device.target(), source);
  options.insert(options.end(), further_options.begin(), further_options.end());
  for (std::string& option : options) {
    // A virtual architecture stops after the PTX, which halves the time.
    if (image != Image::kCubin && option.starts_with(kArchitectureOption))
      option = "--gpu-architecture=compute_" + option.substr(kArchitectureOption.size());
  }
  if (image == Image::kPtxWithLines) options.emplace_back("--generate-line-info");
  // NVRTC's own cache would call into whichever driver is loaded.
  if (api.version() >= std::pair(12, 9)) options.emplace_back("--no-cache");
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), &std::string::c_str);

  nvrtcProgram program = nullptr;
  nvrtcResult result = api.nvrtcCreateProgram(&program, source.c_str(), (name + ".cu").c_str(), 0, nullptr, nullptr);
  if (result != NVRTC_SUCCESS) fail("NVRTC cannot start: {}", api.nvrtcGetErrorString(result));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);
  result = api.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());
  std::string log = fetch(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog, true);
  if (result != NVRTC_SUCCESS) fail("NVRTC cannot compile {}: {}\n{}", name, api.nvrtcGetErrorString(result), log);
  return {image == Image::kCubin ? fetch(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN, false)
                                 : fetch(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX, true),
          std::move(log)};
}

Resources resources_of(const std::string& name, const std::string& source, const Device& device) {
  const std::string log = compile(name, source, device, Image::kCubin, {"--ptxas-options=-v"}).log;
  const ResourceUsage usage = parse_ptxas_log(log, name);
  if (!usage.registers || !usage.spills) fail("ptxas did not report the registers and spills of {}", name);
  return {*usage.registers, usage.spills->bytes()};
}

std::string cached_image(const std::string& name, const std::string& source, const Device& device, Image image) {
  const std::vector<std::string> options = compile_options(device.target(), source);
  const CacheEntry entry(fmt::format("{}\n{}\n{}\n{}", nvrtc_toolkit(device).identity, static_cast<int>(image),
                                     fmt::join(options, " "), source));
  if (std::optional<std::string> found = entry.read()) return std::move(*found);
  std::string compiled = compile(name, source, device, image).image;
  entry.write(compiled);
  return compiled;
}

}  // namespace kerf
