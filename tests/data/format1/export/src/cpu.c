/* What this CPU can run. Features have the names that gcc, clang and LLVM give them. */
#include <string.h>

#include "zimt_host.h"

#if defined(__x86_64__)
#include <cpuid.h>

enum { EAX, EBX, ECX, EDX };
enum { OS_SAVES_STATE = 1 << 27, YMM = 0x06, ZMM = 0xe6 };

static const struct {
    const char *name;
    unsigned leaf, subleaf, word, bit;
    unsigned registers; /* that the operating system must save */
} FEATURES[] = {
    {"sse3", 1, 0, ECX, 0, 0},           {"ssse3", 1, 0, ECX, 9, 0},          {"sse4.1", 1, 0, ECX, 19, 0},
    {"sse4.2", 1, 0, ECX, 20, 0},        {"popcnt", 1, 0, ECX, 23, 0},        {"avx", 1, 0, ECX, 28, YMM},
    {"avx2", 7, 0, EBX, 5, YMM},         {"fma", 1, 0, ECX, 12, YMM},         {"f16c", 1, 0, ECX, 29, YMM},
    {"bmi", 7, 0, EBX, 3, 0},            {"bmi2", 7, 0, EBX, 8, 0},           {"lzcnt", 0x80000001, 0, ECX, 5, 0},
    {"avx512f", 7, 0, EBX, 16, ZMM},     {"avx512dq", 7, 0, EBX, 17, ZMM},    {"avx512cd", 7, 0, EBX, 28, ZMM},
    {"avx512bw", 7, 0, EBX, 30, ZMM},    {"avx512vl", 7, 0, EBX, 31, ZMM},    {"avx512vbmi", 7, 0, ECX, 1, ZMM},
    {"avx512vnni", 7, 0, ECX, 11, ZMM},  {"avx512bf16", 7, 1, EAX, 5, ZMM},   {"avxvnni", 7, 1, EAX, 4, YMM},
};

static unsigned identify(unsigned leaf, unsigned subleaf, unsigned word) {
    unsigned words[4] = {0};
    __get_cpuid_count(leaf, subleaf, &words[EAX], &words[EBX], &words[ECX], &words[EDX]);
    return words[word];
}

static unsigned saved_registers(void) {
    unsigned low = 0, high;
    if (identify(1, 0, ECX) & OS_SAVES_STATE) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

int64_t zimt_cpu_has(const char *feature) {
    for (size_t at = 0; at < sizeof FEATURES / sizeof *FEATURES; at++) {
        if (strcmp(feature, FEATURES[at].name)) continue;
        unsigned word = identify(FEATURES[at].leaf, FEATURES[at].subleaf, FEATURES[at].word);
        return word >> FEATURES[at].bit & 1 && !(FEATURES[at].registers & ~saved_registers());
    }
    return 0;
}

#else
#include <sys/auxv.h>

enum { DOT_PRODUCTS = 1 << 20 };

int64_t zimt_cpu_has(const char *feature) {
    if (!strcmp(feature, "dotprod")) return (getauxval(AT_HWCAP) & DOT_PRODUCTS) != 0;
    return !strcmp(feature, "neon"); /* which every 64-bit Arm CPU has */
}

#endif
