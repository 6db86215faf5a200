// Ascend C's assert takes a message too, and in a kernel it is a finding.
#include_next <assert.h>
#if defined(TOPROPE_ASSERT) && !defined(NDEBUG)
#undef assert
#define assert TOPROPE_ASSERT
#endif
