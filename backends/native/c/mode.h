/* How threads work: on the parts of a nest, and in which floating-point mode. */

#define SPREAD(team, parts, batch, ...)                \
    do {                                               \
        Batch given = *batch;                          \
        given.operands = (real *const[]){__VA_ARGS__}; \
        share(team, parts, &given);                    \
    } while (0)

/* Denormal numbers are slow, and decaying moments reach them. They count as zero, but only inside the kernel. */
#if defined(__x86_64__)
typedef unsigned Mode;
#define FLUSH_DENORMALS 0x8040
INLINE Mode get_mode(void) { return __builtin_ia32_stmxcsr(); }
INLINE void set_mode(Mode mode) { __builtin_ia32_ldmxcsr(mode); }
INLINE void relax(void) { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
typedef unsigned long Mode;
#define FLUSH_DENORMALS (1 << 24)
INLINE Mode get_mode(void) {
    Mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
INLINE void set_mode(Mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
INLINE void relax(void) { __asm__ volatile("yield"); }
#else
typedef int Mode;
#define FLUSH_DENORMALS 0
INLINE Mode get_mode(void) { return 0; }
INLINE void set_mode(Mode mode) {}
INLINE void relax(void) {}
#endif
