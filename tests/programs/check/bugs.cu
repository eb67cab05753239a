// All the planted bugs, in one program.
#include "twins.h"

#include "meetings.cuh"
#include "memory.cuh"
#include "races.cuh"
#include "streams.cuh"
#include "waits.cuh"
