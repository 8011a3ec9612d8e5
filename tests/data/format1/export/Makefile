# `make` builds the example, and `make libraries` builds the libraries again from src/.

CFLAGS ?= -O2 -Wall -Wextra
LDLIBS = -lm -pthread
OBJECTS = src/pool.o src/memory.o src/cpu.o src/run.o src/state.o src/kernels_x86_64_v2.o src/model.o

main: main.c $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

src/%.o: src/%.c
	$(CC) -std=c11 -O2 -fPIC -ffp-contract=off -fno-math-errno $(CFLAGS) -c $< -o $@

# A process may have the old library mapped, so it is removed and not written over.
libraries: $(OBJECTS)
	rm -f libstored.a libstored.so
	$(AR) rcs libstored.a $^
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--as-needed $^ $(LDLIBS) -o libstored.so

clean:
	rm -f main $(OBJECTS)

.PHONY: libraries clean
