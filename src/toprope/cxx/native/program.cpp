// Calling a program's main, and leaving a trace if it crashes.
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "toprope/language.h"

namespace toprope {

static int report_file;

extern "C" Object toprope_main(void* main, const Object& arguments)
{
    return ((int (*)(int, char**, char**))main)(arguments.item(0), arguments.item(1), environ);
}

// Writes the signal and its address, then the offset and library of each frame.
static void on_crash(int signal, siginfo_t* info, void*)
{
    constexpr int HANDLER_FRAMES = 2, PATIENCE_SECONDS = 10;
    alarm(PATIENCE_SECONDS);  // what follows can hang in a damaged process
    void* frames[64];
    dprintf(report_file, "%d %zu\n", signal, size_t(info->si_addr));
    for (int count = backtrace(frames, 64), index = HANDLER_FRAMES; index < count; ++index) {
        Dl_info library;
        char* code = (char*)frames[index] - (index > HANDLER_FRAMES);  // callers are return addresses
        if (dladdr(code, &library))
            dprintf(report_file, "%zu %s\n", code - (char*)library.dli_fbase, library.dli_fname);
    }
    if (toprope_in_kernel()) call("checks.crashed");  // the launch has findings to hand over
    raise(signal);
}

extern "C" void toprope_watch(int file)
{
    static char spare[1 << 20];  // the fault may be that the stack is full
    stack_t stack{spare, 0, sizeof spare};
    struct sigaction action{};
    action.sa_sigaction = on_crash, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER;
    void* frame;
    backtrace(&frame, 1);  // its first call loads a library, which a handler must not
    report_file = file;
    sigaltstack(&stack, nullptr);
    for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGPROF}) sigaction(signal, &action, nullptr);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

// Output must interleave with Python's, and survive a crash.
extern "C" void toprope_unbuffer() { setvbuf(stdout, nullptr, _IOLBF, 0); }

}  // namespace toprope
