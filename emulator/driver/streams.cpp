// Streams and events. Work is done when it is issued, so waiting for it only reports an earlier fault.
#include "emulator/driver/driver.h"

namespace kerf::emu {
namespace {

CUstream_st stream_at(Driver& driver, CUstream stream) {
  CUctx_st& context = driver.context_for(stream);
  return driver.streams.contains(stream) ? *stream : CUstream_st{&context, 0, 0};
}

}  // namespace

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* phStream, unsigned flags, int priority) {
  return api([&](Driver& driver) {
    require(flags <= CU_STREAM_NON_BLOCKING, "unknown stream flags");
    out(phStream) = driver.streams.add(std::make_shared<CUstream_st>(CUstream_st{&driver.context(), flags, priority}));
  });
}

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) { return cuStreamCreateWithPriority(phStream, Flags, 0); }

CUresult cuStreamDestroy_v2(CUstream hStream) {
  return api([&](Driver& driver) { driver.streams.remove(&driver.streams.at(hStream, "stream")); });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return api([&](Driver& driver) { driver.context_for(hStream); });
}

CUresult cuStreamQuery(CUstream hStream) { return cuStreamSynchronize(hStream); }

CUresult cuStreamGetFlags(CUstream hStream, unsigned* flags) {
  return api([&](Driver& driver) { out(flags) = stream_at(driver, hStream).flags; });
}

CUresult cuStreamGetPriority(CUstream hStream, int* priority) {
  return api([&](Driver& driver) { out(priority) = stream_at(driver, hStream).priority; });
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  return api([&](Driver& driver) { out(pctx) = stream_at(driver, hStream).context; });
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus* captureStatus) {
  return api([&](Driver& driver) {
    driver.context_for(hStream);
    out(captureStatus) = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned /*Flags*/) {
  return api([&](Driver& driver) {
    driver.context_for(hStream);
    driver.events.at(hEvent, "event");
  });
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void* userData) {
  const CUresult result = api([&](Driver& driver) {
    driver.context_for(hStream);
    require(fn != nullptr, "the host function is null");
  });
  if (result == CUDA_SUCCESS) fn(userData);
  return result;
}

CUresult cuStreamAddCallback(CUstream hStream, CUstreamCallback callback, void* userData, unsigned /*flags*/) {
  if (callback == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = cuStreamSynchronize(hStream);
  if (result == CUDA_SUCCESS) callback(hStream, result, userData);
  return result;
}

CUresult cuEventCreate(CUevent* phEvent, unsigned Flags) {
  return api([&](Driver& driver) {
    out(phEvent) = driver.events.add(std::make_shared<CUevent_st>(CUevent_st{&driver.context(), Flags}));
  });
}

CUresult cuEventDestroy_v2(CUevent hEvent) {
  return api([&](Driver& driver) { driver.events.remove(&driver.events.at(hEvent, "event")); });
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return api([&](Driver& driver) {
    CUevent_st& event = driver.events.at(hEvent, "event");
    if (event.context != stream_at(driver, hStream).context)
      fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different contexts");
    event.recorded_us = event.context->clock_us;
  });
}

CUresult cuEventRecordWithFlags(CUevent hEvent, CUstream hStream, unsigned /*flags*/) {
  return cuEventRecord(hEvent, hStream);
}

CUresult cuEventSynchronize(CUevent hEvent) { return cuStreamWaitEvent(nullptr, hEvent, 0); }

CUresult cuEventQuery(CUevent hEvent) { return cuEventSynchronize(hEvent); }

CUresult cuEventElapsedTime_v2(float* pMilliseconds, CUevent hStart, CUevent hEnd) {
  return api([&](Driver& driver) {
    const auto time_of = [&](CUevent handle) {
      const CUevent_st& event = driver.events.at(handle, "event");
      if (!event.recorded_us || (event.flags & CU_EVENT_DISABLE_TIMING) != 0) {
        fail(CUDA_ERROR_INVALID_HANDLE, "the event has no time: it was not recorded, or was made without timing");
      }
      return *event.recorded_us;
    };
    out(pMilliseconds) = (time_of(hEnd) - time_of(hStart)) / 1000;
  });
}

}  // extern "C"
}  // namespace kerf::emu
