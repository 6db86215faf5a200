// The bounds-checked memory functions that CANN ships.
#pragma once
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define EOK 0
using errno_t = int;
inline errno_t memset_s(void* to, size_t room, int value, size_t count)
{
    return !to ? EINVAL : count > room ? ERANGE : (memset(to, value, count), EOK);
}
inline errno_t memmove_s(void* to, size_t room, const void* from, size_t count)
{
    return !to || !from ? EINVAL : count > room ? ERANGE : (memmove(to, from, count), EOK);
}
inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count)
{
    return memmove_s(to, room, from, count);
}
inline errno_t strcpy_s(char* to, size_t room, const char* from)
{
    return from ? memmove_s(to, room, from, strlen(from) + 1) : EINVAL;
}
inline errno_t strcat_s(char* to, size_t room, const char* from)
{
    return to ? strcpy_s(to + strnlen(to, room), room - strnlen(to, room), from) : EINVAL;
}
#define sprintf_s snprintf
#define snprintf_s(to, room, count, ...) snprintf(to, (count) < (room) ? (count) + 1 : (room), __VA_ARGS__)
#define vsnprintf_s(to, room, count, ...) vsnprintf(to, (count) < (room) ? (count) + 1 : (room), __VA_ARGS__)
