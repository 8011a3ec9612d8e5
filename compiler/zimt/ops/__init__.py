"""Primitives, each declared in one place, and the composites that are written on them.

An op adds its nodes to the innermost open `Builder`. Import the families by name:

    sources      constants, iota, dims as data        views       reshape, transpose, broadcast, slice
    elementwise  the table, select, cast              arithmetic  elementwise composites
    splices      concat, update_slice, pad, write     indexing    gather, scatter, take
    reductions   reduce, scan, sort                   products    matmul, attention
    networks     activations, softmax, norms          control     cond, while_loop, sizes from data
    windows      sliding windows over an image        convolution, pooling   composites on windows
    folding      what is known while building         random      a counter-based generator
    mixing       products with a small constant matrix
    low_bit      weights of a few bits                heads       attention over heads, rotation, caches
    ranking      top-k and unique                     fourier, determinant
    interpolation, patches, regions                   resizing and sampling, moved windows, boxes
"""
