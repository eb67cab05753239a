//! CUDA's error codes. Where both APIs have a code, they give it the same number.

macro_rules! statuses {
    (@driver) => { None };
    (@driver $name:ident) => { Some(c_str!("CUDA_ERROR_", stringify!($name))) };
    ($($name:ident = $code:literal $(as $driver:ident)?, $text:literal;)*) => {
        /// Why a call failed, under the runtime API's name for it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Status {
            $(#[doc = $text] $name = $code,)*
        }

        impl Status {
            /// The status with this number.
            pub fn from_code(code: u32) -> Option<Status> {
                match code {
                    $($code => Some(Status::$name),)*
                    _ => None,
                }
            }

            /// The name in `cudaError_t`.
            pub fn runtime_name(self) -> &'static std::ffi::CStr {
                match self {
                    $(Status::$name => c_str!("cudaError", stringify!($name)),)*
                }
            }

            /// The name in `CUresult`, if the driver API has this code.
            pub fn driver_name(self) -> Option<&'static std::ffi::CStr> {
                match self {
                    $(Status::$name => statuses!(@driver $($driver)?),)*
                }
            }

            /// A few words on what it means.
            pub fn description(self) -> &'static std::ffi::CStr {
                match self {
                    $(Status::$name => c_str!($text),)*
                }
            }
        }
    };
}

macro_rules! c_str {
    ($($part:expr),*) => {
        const {
            match std::ffi::CStr::from_bytes_with_nul(concat!($($part,)* "\0").as_bytes()) {
                Ok(text) => text,
                Err(_) => panic!("the text holds a NUL"),
            }
        }
    };
}

statuses! {
    InvalidValue = 1 as INVALID_VALUE, "invalid argument";
    MemoryAllocation = 2 as OUT_OF_MEMORY, "out of memory";
    InitializationError = 3 as NOT_INITIALIZED, "initialization error";
    CudartUnloading = 4 as DEINITIALIZED, "driver shutting down";
    ProfilerDisabled = 5 as PROFILER_DISABLED, "the profiler is disabled";
    ProfilerNotInitialized = 6 as PROFILER_NOT_INITIALIZED, "the profiler is not initialized";
    ProfilerAlreadyStarted = 7 as PROFILER_ALREADY_STARTED, "the profiler is already started";
    ProfilerAlreadyStopped = 8 as PROFILER_ALREADY_STOPPED, "the profiler is already stopped";
    InvalidConfiguration = 9, "invalid configuration argument";
    InvalidPitchValue = 12, "invalid pitch argument";
    InvalidSymbol = 13, "invalid device symbol";
    InvalidHostPointer = 16, "invalid host pointer";
    InvalidDevicePointer = 17, "invalid device pointer";
    InvalidTexture = 18, "invalid texture reference";
    InvalidTextureBinding = 19, "invalid texture binding";
    InvalidChannelDescriptor = 20, "invalid channel descriptor";
    InvalidMemcpyDirection = 21, "invalid copy direction for memcpy";
    AddressOfConstant = 22, "address of constant";
    TextureFetchFailed = 23, "texture fetch failed";
    TextureNotBound = 24, "texture not bound";
    SynchronizationError = 25, "synchronization error";
    InvalidFilterSetting = 26, "this format cannot be filtered";
    InvalidNormSetting = 27, "this format cannot be read as a normalized float";
    MixedDeviceExecution = 28, "mixed device execution";
    NotYetImplemented = 31, "not yet implemented";
    MemoryValueTooLarge = 32, "memory value too large";
    StubLibrary = 34 as STUB_LIBRARY, "stub library";
    InsufficientDriver = 35, "the driver is older than the runtime";
    CallRequiresNewerDriver = 36 as CALL_REQUIRES_NEWER_DRIVER, "call requires newer driver";
    InvalidSurface = 37, "invalid surface";
    DuplicateVariableName = 43, "duplicate variable name";
    DuplicateTextureName = 44, "duplicate texture name";
    DuplicateSurfaceName = 45, "duplicate surface name";
    DevicesUnavailable = 46 as DEVICE_UNAVAILABLE, "devices unavailable";
    IncompatibleDriverContext = 49, "incompatible driver context";
    MissingConfiguration = 52, "the launch was not configured";
    PriorLaunchFailure = 53, "prior launch failure";
    LaunchMaxDepthExceeded = 65, "launch max depth exceeded";
    LaunchFileScopedTex = 66, "launch file scoped tex";
    LaunchFileScopedSurf = 67, "launch file scoped surf";
    SyncDepthExceeded = 68, "sync depth exceeded";
    LaunchPendingCountExceeded = 69, "launch pending count exceeded";
    InvalidDeviceFunction = 98, "invalid device function";
    NoDevice = 100 as NO_DEVICE, "no CUDA-capable device is detected";
    InvalidDevice = 101 as INVALID_DEVICE, "invalid device ordinal";
    DeviceNotLicensed = 102 as DEVICE_NOT_LICENSED, "device not licensed";
    SoftwareValidityNotEstablished = 103, "software validity not established";
    StartupFailure = 127, "startup failure";
    InvalidKernelImage = 200 as INVALID_IMAGE, "device kernel image is invalid";
    DeviceUninitialized = 201 as INVALID_CONTEXT, "invalid device context";
    ContextAlreadyCurrent = 202 as CONTEXT_ALREADY_CURRENT, "context already current";
    MapBufferObjectFailed = 205 as MAP_FAILED, "map buffer object failed";
    UnmapBufferObjectFailed = 206 as UNMAP_FAILED, "unmap buffer object failed";
    ArrayIsMapped = 207 as ARRAY_IS_MAPPED, "array is mapped";
    AlreadyMapped = 208 as ALREADY_MAPPED, "already mapped";
    NoKernelImageForDevice = 209 as NO_BINARY_FOR_GPU,
        "no kernel image is available for execution on the device";
    AlreadyAcquired = 210 as ALREADY_ACQUIRED, "already acquired";
    NotMapped = 211 as NOT_MAPPED, "not mapped";
    NotMappedAsArray = 212 as NOT_MAPPED_AS_ARRAY, "not mapped as array";
    NotMappedAsPointer = 213 as NOT_MAPPED_AS_POINTER, "not mapped as pointer";
    ECCUncorrectable = 214 as ECC_UNCORRECTABLE, "ecc uncorrectable";
    UnsupportedLimit = 215 as UNSUPPORTED_LIMIT, "this limit is not supported";
    DeviceAlreadyInUse = 216 as CONTEXT_ALREADY_IN_USE, "device already in use";
    PeerAccessUnsupported = 217 as PEER_ACCESS_UNSUPPORTED, "peer access unsupported";
    InvalidPtx = 218 as INVALID_PTX, "a PTX JIT compilation failed";
    InvalidGraphicsContext = 219 as INVALID_GRAPHICS_CONTEXT, "invalid graphics context";
    NvlinkUncorrectable = 220 as NVLINK_UNCORRECTABLE, "nvlink uncorrectable";
    JitCompilerNotFound = 221 as JIT_COMPILER_NOT_FOUND, "jit compiler not found";
    UnsupportedPtxVersion = 222 as UNSUPPORTED_PTX_VERSION, "unsupported ptx version";
    JitCompilationDisabled = 223 as JIT_COMPILATION_DISABLED, "jit compilation disabled";
    UnsupportedExecAffinity = 224 as UNSUPPORTED_EXEC_AFFINITY, "unsupported exec affinity";
    UnsupportedDevSideSync = 225 as UNSUPPORTED_DEVSIDE_SYNC, "unsupported dev side sync";
    Contained = 226 as CONTAINED, "contained";
    InvalidSource = 300 as INVALID_SOURCE, "invalid source";
    FileNotFound = 301 as FILE_NOT_FOUND, "file not found";
    SharedObjectSymbolNotFound = 302 as SHARED_OBJECT_SYMBOL_NOT_FOUND,
        "shared object symbol not found";
    SharedObjectInitFailed = 303 as SHARED_OBJECT_INIT_FAILED, "shared object init failed";
    OperatingSystem = 304 as OPERATING_SYSTEM, "a call to the operating system failed";
    InvalidResourceHandle = 400 as INVALID_HANDLE, "invalid resource handle";
    IllegalState = 401 as ILLEGAL_STATE, "the operation is not allowed in this state";
    LossyQuery = 402 as LOSSY_QUERY, "lossy query";
    SymbolNotFound = 500 as NOT_FOUND, "named symbol not found";
    NotReady = 600 as NOT_READY, "device not ready";
    IllegalAddress = 700 as ILLEGAL_ADDRESS, "an illegal memory access was encountered";
    LaunchOutOfResources = 701 as LAUNCH_OUT_OF_RESOURCES,
        "too many resources requested for launch";
    LaunchTimeout = 702 as LAUNCH_TIMEOUT, "launch timeout";
    LaunchIncompatibleTexturing = 703 as LAUNCH_INCOMPATIBLE_TEXTURING,
        "launch incompatible texturing";
    PeerAccessAlreadyEnabled = 704 as PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled";
    PeerAccessNotEnabled = 705 as PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled";
    SetOnActiveProcess = 708 as PRIMARY_CONTEXT_ACTIVE, "the primary context is already active";
    ContextIsDestroyed = 709 as CONTEXT_IS_DESTROYED, "context is destroyed";
    Assert = 710 as ASSERT, "device-side assert triggered";
    TooManyPeers = 711 as TOO_MANY_PEERS, "too many peers";
    HostMemoryAlreadyRegistered = 712 as HOST_MEMORY_ALREADY_REGISTERED,
        "part of the range is already registered";
    HostMemoryNotRegistered = 713 as HOST_MEMORY_NOT_REGISTERED,
        "the pointer is not to registered memory";
    HardwareStackError = 714 as HARDWARE_STACK_ERROR, "hardware stack error";
    IllegalInstruction = 715 as ILLEGAL_INSTRUCTION, "an illegal instruction was encountered";
    MisalignedAddress = 716 as MISALIGNED_ADDRESS, "misaligned address";
    InvalidAddressSpace = 717 as INVALID_ADDRESS_SPACE, "invalid address space";
    InvalidPc = 718 as INVALID_PC, "invalid program counter";
    LaunchFailure = 719 as LAUNCH_FAILED, "unspecified launch failure";
    CooperativeLaunchTooLarge = 720 as COOPERATIVE_LAUNCH_TOO_LARGE,
        "too many blocks in cooperative launch";
    TensorMemoryLeak = 721 as TENSOR_MEMORY_LEAK, "tensor memory leak";
    NotPermitted = 800 as NOT_PERMITTED, "operation not permitted";
    NotSupported = 801 as NOT_SUPPORTED, "operation not supported";
    SystemNotReady = 802 as SYSTEM_NOT_READY, "system not ready";
    SystemDriverMismatch = 803 as SYSTEM_DRIVER_MISMATCH, "system driver mismatch";
    CompatNotSupportedOnDevice = 804 as COMPAT_NOT_SUPPORTED_ON_DEVICE,
        "compat not supported on device";
    MpsConnectionFailed = 805 as MPS_CONNECTION_FAILED, "mps connection failed";
    MpsRpcFailure = 806 as MPS_RPC_FAILURE, "mps rpc failure";
    MpsServerNotReady = 807 as MPS_SERVER_NOT_READY, "mps server not ready";
    MpsMaxClientsReached = 808 as MPS_MAX_CLIENTS_REACHED, "mps max clients reached";
    MpsMaxConnectionsReached = 809 as MPS_MAX_CONNECTIONS_REACHED, "mps max connections reached";
    MpsClientTerminated = 810 as MPS_CLIENT_TERMINATED, "mps client terminated";
    CdpNotSupported = 811 as CDP_NOT_SUPPORTED, "cdp not supported";
    CdpVersionMismatch = 812 as CDP_VERSION_MISMATCH, "cdp version mismatch";
    StreamCaptureUnsupported = 900 as STREAM_CAPTURE_UNSUPPORTED,
        "operation not permitted when stream is capturing";
    StreamCaptureInvalidated = 901 as STREAM_CAPTURE_INVALIDATED,
        "an earlier error spoiled the capture";
    StreamCaptureMerge = 902 as STREAM_CAPTURE_MERGE, "the operation would merge two captures";
    StreamCaptureUnmatched = 903 as STREAM_CAPTURE_UNMATCHED,
        "the capture did not begin in this stream";
    StreamCaptureUnjoined = 904 as STREAM_CAPTURE_UNJOINED,
        "the capture has work that was not joined";
    StreamCaptureIsolation = 905 as STREAM_CAPTURE_ISOLATION,
        "the dependency would cross the capture's boundary";
    StreamCaptureImplicit = 906 as STREAM_CAPTURE_IMPLICIT,
        "the legacy stream would depend on a capturing stream";
    CapturedEvent = 907 as CAPTURED_EVENT, "the event was last recorded in a capturing stream";
    StreamCaptureWrongThread = 908 as STREAM_CAPTURE_WRONG_THREAD,
        "the capture began in another thread";
    Timeout = 909 as TIMEOUT, "timeout";
    GraphExecUpdateFailure = 910 as GRAPH_EXEC_UPDATE_FAILURE,
        "the graph cannot be updated in this way";
    ExternalDevice = 911 as EXTERNAL_DEVICE, "external device";
    InvalidClusterSize = 912 as INVALID_CLUSTER_SIZE, "invalid cluster size";
    FunctionNotLoaded = 913 as FUNCTION_NOT_LOADED, "function not loaded";
    InvalidResourceType = 914 as INVALID_RESOURCE_TYPE, "invalid resource type";
    InvalidResourceConfiguration = 915 as INVALID_RESOURCE_CONFIGURATION,
        "invalid resource configuration";
    KeyRotation = 916 as KEY_ROTATION, "key rotation";
    Unknown = 999 as UNKNOWN, "unknown error";
    ApiFailureBase = 10000, "api failure base";
}
