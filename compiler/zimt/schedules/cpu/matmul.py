"""Matrix products: cache blocks around the register tile, with the epilogue applied while a tile is hot.

A task holds a block of the right matrix in its second-level cache, as panels, and streams bands of the left
matrix past it. Weights come packed already. Other matrices are packed a block at a time, unless there are
too few rows to repay that. The left matrix is read where it lies if it has strides, or if its rows are made of
contiguous runs, as a convolution's are. Otherwise it is staged. Narrow operands go through all this as 32-bit words.
"""

from collections.abc import Callable, Sequence
from functools import partial

from zimt.kernel.abi import Grid
from zimt.kernel.dots import WORD, as_words, group_size, member, word_axis
from zimt.kernel.fused import Kernel, roots_of
from zimt.kernel.ir import Val
from zimt.kernel.runs import runs_of_left
from zimt.kernel.scope import Scope
from zimt.schedules.axes import Range, contracted_axes, digits, is_strided, is_transposed, size_of, span, unflattened
from zimt.schedules.cpu.patches import Patches
from zimt.schedules.cpu.staging import PADDING, Matrix, in_place, stage
from zimt.schedules.cpu.tasks import Scratch, Task, cost_of, lanes_for, launch, varying, vector_loop, widened
from zimt.schedules.cpu.thin import dot_products, multiply_thin, scaled_rows
from zimt.schedules.cpu.tiles import MAX_PREFETCH_STEP, TILE_ROWS, RunTable, multiply, panel_width
from zimt.schedules.cpu.traffic import store_all
from zimt.shapes import dtypes, surely
from zimt.shapes.dim import slope

TASK_PRODUCTS = 1 << 18  # multiply-adds that repay handing a task to another thread

_BAND = 2 * TILE_ROWS
_STAGED_BAND = 96  # whole tiles, and whole vectors when the left matrix is transposed
_FEW_ROWS = 48
_FEW_PANELS = 4
_ONE_TILE_ROWS = 4
_SUMMED_ROWS = 2
_DOT_ROWS = 8
# Rows, depth, and bytes of columns, of a task's block.
_PACKED_BLOCK = 240, 1024
_MEMORY_BOUND_ROWS = 7, 20
_FIRST_LEVEL_BYTES = 24 << 10
_STAGED_BLOCK = 1024, 1024, 512
_BOTH_STAGED_BLOCK = 1024, 256, 2048  # wide, since the left matrix is staged again for each block
_STREAMED_BLOCK = 64, 2048
_ONE_TILE_BLOCK = 16, 4096  # fewer and longer streams, when memory alone sets the pace
_PACKING_ROWS = 32


def store_block(scope: Scope, kernel: Kernel, block: Sequence[Range], values: Matrix) -> None:
    """The epilogue of a block of the anchor's values."""
    b, (*_, row, column), (down, across) = scope.b, kernel.axes, block
    lanes = lanes_for(b.target, [kernel.anchor], column)
    cost = cost_of(varying(roots_of(kernel.stores), column), column)
    with b.loop(*down) as position:
        line = scope.at({row: position})
        line.hoist(roots_of(kernel.stores))
        origin = values.start + ((position - down.start) * values.row_step - across.start)

        def body(at: Scope) -> None:
            at.known[kernel.anchor] = b.load(origin + at.bound[column], at.lanes)
            store_all(at, kernel.stores)

        vector_loop(line, column, across, lanes, body, wide=widened(b.target, lanes, column, cost))


def even_parts(total: Val, most: Val | int, multiple: int) -> Val:
    """The size of the fewest near-equal parts that are no larger than `most`."""
    filled = total.at_least(1)
    return filled.parts(filled.parts(most)).round_up(multiple)


def schedule_matmul(kernel: Kernel, host: Scope) -> None:
    _Matmul(kernel, host).emit()


class _Matmul:
    def __init__(self, kernel: Kernel, host: Scope) -> None:
        self.kernel, self.host = kernel, host
        *self.batch, self.row, self.column = kernel.axes
        (self.depth,) = contracted_axes(kernel.anchor)
        self.left, self.right = kernel.anchor.args
        self.dtype, self.factors = kernel.anchor.dtype, (self.left.dtype, self.right.dtype)
        self.width = panel_width(host.b.target, self.dtype)
        self.packed = kernel.anchor.detail == "packed_matmul"
        self.left_is_strided = is_strided(self.left, self.row, self.depth) and not is_transposed(
            self.left, self.row, self.depth
        )
        self.runs = None if self.left_is_strided else runs_of_left(kernel.anchor)
        self.group = group_size(self.left.dtype)
        self.staged_dtype = WORD if self.group > 1 else self.dtype
        if self.group > 1:
            self._count_depth_in_words()
        # The weights may be packed for another CPU, whose wider panels then hold several of this one's.
        self.packed_width = ((self.packed and slope(self.right.dims[0], self.depth)) or 0) // self.group
        self.left_in_place = self.left_is_strided or self.runs is not None
        self.may_stream = (
            not self.packed
            and is_strided(self.right, self.depth, self.column)
            and slope(self.right.dims[0], self.column) == 1
        )
        self.may_dot = (
            self.left_is_strided
            and slope(self.left.dims[0], self.depth) == self.group == 1
            and is_transposed(self.right, self.depth, self.column)
            and not surely(self.row.extent, ">", _DOT_ROWS)
        )
        self.band = _BAND if self.left_in_place else _STAGED_BAND
        self.spare = 2 if self.left_in_place else 0  # last rows that join the band before them

    def _count_depth_in_words(self) -> None:
        """An operand that lies in memory as words stands for them by their first elements. Others are staged."""
        depth, group = self.depth, self.group
        if self.left_is_strided:
            row_step, step = (slope(self.left.dims[0], axis) for axis in (self.row, depth))
            self.left_is_strided = step == 1 and row_step is not None and row_step % group == depth.extent % group == 0
        elif self.runs and (self.runs.position.extent % group != 0 or depth.extent % group != 0):
            self.runs = None
        self.left = member(self.left, depth, group, 0) if self.left_is_strided else as_words(self.left, depth)
        self.right = member(self.right, depth, group, 0) if self.packed else as_words(self.right, depth)
        self.depth = word_axis(depth, group)

    def _block_sizes(self, batch: Val, rows: Val, depth: Val, columns: Val) -> tuple[Val, Val, Val]:
        b = self.host.b
        if self.packed:
            height, deep, wide = *map(b.index, _PACKED_BLOCK), self.host.dim(self.packed_width)
            # Few rows wait for memory. Blocks that stay in the first-level cache leave its misses to the prefetch.
            shallow = b.index(_FIRST_LEVEL_BYTES // (self.group * self.right.dtype.itemsize)).unsigned_div(wide)
            deep = ((rows >= _MEMORY_BOUND_ROWS[0]) & (rows <= _MEMORY_BOUND_ROWS[1])).select(shallow, deep)
        else:
            most_rows, *staged = _STAGED_BLOCK if self.left_in_place else _BOTH_STAGED_BLOCK
            deep, row_bytes = map(b.index, staged)
            for most, block in (
                ((_FEW_ROWS, _STREAMED_BLOCK), (_ONE_TILE_ROWS, _ONE_TILE_BLOCK)) if self.may_stream else ()
            ):
                deep, row_bytes = map((rows <= most).select, block, (deep, row_bytes))
            height, wide = b.index(most_rows), row_bytes.unsigned_div(self.dtype.itemsize)
        # Narrower and then lower blocks, until each thread has some. Only the depth affects the bits.
        threads = self.host.call.threads()
        wanted = (
            (rows <= _ONE_TILE_ROWS).select(threads, threads * 4 - 3).parts((batch * rows.parts(height)).at_least(1))
        )
        if not self.packed:
            wide = even_parts(columns, wide.at_most(columns.parts(wanted).at_least(self.width)), self.width)
        height = height.at_most(
            rows.parts(threads.parts((batch * columns.parts(wide)).at_least(1))).at_least(self.band)
        )
        return even_parts(rows, height, 2 if self.left_in_place else PADDING), even_parts(depth, deep, PADDING), wide

    def emit(self) -> None:
        host, b = self.host, self.host.b
        batch, rows, depth, columns = (
            host.dim(size_of(axes)) for axes in (self.batch, [self.row], [self.depth], [self.column])
        )
        sizes = height, deep, wide = self._block_sizes(batch, rows, depth, columns)
        scratch = Scratch(b)
        self.sums_offset = scratch.reserve(self.dtype, (depth > deep).select(height, self.band + self.spare) * wide)
        self.band_offset = scratch.reserve(self.staged_dtype, 0 if self.left_in_place else deep * self.band)
        self.panels_offset = scratch.reserve(self.staged_dtype, 0 if self.packed else deep * wide)
        grain = b.index(TASK_PRODUCTS).parts((height + 4) * (depth + 8) * wide)
        layers = rows.parts(height)
        patches = self.runs and Patches(self.runs, self.row, host, scratch, height)
        with (
            launch(host, Grid(batch * layers, columns.parts(wide), 1, grain, scratch.size)) as task,
            task.scope.b.loop(*task.rows) as number,
        ):
            height, self.deep, self.wide = map(task.get, sizes)
            matrix, layer = digits(number, [task.get(layers)])
            scope = unflattened(task.scope, self.batch, matrix)
            down = span(scope, self.row.extent).part(layer * height, height)
            self.table = patches.locate(task, scope, down) if patches else None
            with scope.b.loop(*task.columns) as strip:
                self._any_block(task, scope, down, span(scope, self.column.extent).part(strip * self.wide, self.wide))

    def _any_block(self, task: Task, scope: Scope, down: Range, across: Range) -> None:
        block = task, scope, down, across
        if self.may_dot or (self.may_stream and self.left_is_strided):
            few = scope.dim(self.row.extent) <= (_DOT_ROWS if self.may_dot else _SUMMED_ROWS)
            scope.b.branch(few, partial(self._untiled_block, *block), partial(self._block, *block))
        else:
            self._block(*block)

    def _untiled_block(self, task: Task, scope: Scope, down: Range, across: Range) -> None:
        depth = span(scope, self.depth.extent)
        left = in_place(scope, self.left, self.row, self.depth, down.start, depth.start)
        right = in_place(scope, self.right, self.depth, self.column, depth.start, across.start)
        result = Matrix(task.memory(self.sums_offset, self.dtype), self.wide)
        method = dot_products if self.may_dot else scaled_rows
        multiply_thin(method, left, right, result, down.length, depth.stop, across.length)
        store_block(scope, self.kernel, (down, across), result)

    def _block(self, task: Task, scope: Scope, down: Range, across: Range) -> None:
        b, whole = scope.b, span(scope, self.depth.extent)
        sums = task.memory(self.sums_offset, self.dtype)
        # An empty depth still takes one step, which gives zeros.
        with b.loop(0, whole.stop.at_least(1), self.deep) as first:
            deep = whole.part(first, self.deep)
            if not self.packed:
                self._pack(task, scope, deep, across)
            with b.loop(down.start, (down.stop - self.spare).at_least(down.start + 1), self.band) as top:
                band = Range(top, (top + self.band + self.spare >= down.stop).select(down.stop, top + self.band))
                left = self._left_band(task, scope, down, band, deep)
                result = Matrix(sums + (whole.stop > self.deep).select(top - down.start, 0) * self.wide, self.wide)
                with b.loop(*across, self.width) as column:
                    right = self._panel(task, scope, deep, across, column)
                    product = partial(
                        multiply,
                        left,
                        right,
                        result._replace(start=result.start + (column - across.start)),
                        (band.length, deep.length, across.part(column, self.width).length),
                        first > 0,
                        self._next_panel(right, deep, down, top) if self.packed else None,
                        factors=self.factors,
                    )
                    self._with_fitting_tile(product, column)
                with b.when(deep.stop >= whole.stop):
                    store_block(scope, self.kernel, (band, across), result)

    def _with_fitting_tile(self, product: Callable[..., None], column: Val) -> None:
        """A last panel that is known to be part full, as 32 channels are, gets a tile of its own width."""
        b, extent = column.builder, self.column.extent
        columns = extent if isinstance(extent, int) and extent < _FEW_PANELS * self.width else 0
        lanes = b.target.lanes(self.dtype)
        vectors = -(-(columns % self.width) // lanes)
        if not 1 < vectors < self.width // lanes:
            product()
        elif columns < self.width:
            product(vectors=vectors)
        else:
            b.branch(column + self.width > columns, partial(product, vectors=vectors), product)

    def _left_band(self, task: Task, scope: Scope, down: Range, band: Range, deep: Range) -> Matrix | RunTable:
        if self.table:
            return self.table.from_element(band.start - down.start, deep.start)
        if self.left_in_place:
            left = in_place(scope, self.left, self.row, self.depth, band.start, deep.start)
            return left if self.group == 1 else Matrix(left.start.bitcast(WORD), left.row_step // self.group)
        memory = task.memory(self.band_offset, self.staged_dtype)
        if is_transposed(self.left, self.row, self.depth):
            stage(scope.at({}), self.left, self.depth, self.row, (deep, band), Matrix(memory, self.band))
            return Matrix(memory, 1, self.band)
        stage(scope.at({}), self.left, self.row, self.depth, (band, deep), Matrix(memory, self.deep))
        return Matrix(memory, self.deep, 1)

    def _is_streamed(self, scope: Scope, column: Val) -> Val:
        """A few rows read the right matrix where it lies, except for a last panel that would run over its edge."""
        return (scope.dim(self.row.extent) <= _FEW_ROWS) & (column + self.width <= scope.dim(self.column.extent))

    def _staged_panel(self, task: Task, across: Range, column: Val) -> Val:
        return task.memory(self.panels_offset, self.staged_dtype) + (column - across.start) * self.deep

    def _pack(self, task: Task, scope: Scope, deep: Range, across: Range) -> None:
        b = scope.b
        start = across.start
        if self.may_stream:
            start = self._is_streamed(scope, start).select(start + (across.length & -self.width), start)
        rows = self.deep if is_transposed(self.right, self.depth, self.column) else _PACKING_ROWS
        with b.loop(*deep, rows) as first, b.loop(start, across.stop, self.width) as column:
            into = Matrix(self._staged_panel(task, across, column) + (first - deep.start) * self.width, self.width)
            block = deep.part(first, rows), across.part(column, self.width)
            stage(scope.at({}), self.right, self.depth, self.column, block, into)

    def _panel(self, task: Task, scope: Scope, deep: Range, across: Range, column: Val) -> Matrix:
        if self.packed:
            start = scope.at({self.depth: deep.start, self.column: column}).address(self.right)
            return Matrix(start if self.group == 1 else start.bitcast(WORD), self.wide)
        staged = self._staged_panel(task, across, column)
        if not self.may_stream:
            return Matrix(staged, self.width)
        streamed = self._is_streamed(scope, column)
        source = in_place(scope.at({}), self.right, self.depth, self.column, deep.start, column)
        return Matrix(streamed.select(source.start, staged), streamed.select(source.row_step, self.width))

    def _next_panel(self, panel: Matrix, deep: Range, down: Range, top: Val) -> tuple[Val, Val]:
        """The tiles of this block each fetch their share of the next one, which follows it in memory."""
        row_bytes = self.wide * panel.start.dtype.itemsize
        step = row_bytes.parts(down.length.parts(TILE_ROWS).at_least(1)).at_most(MAX_PREFETCH_STEP)
        fetched = (top - down.start).unsigned_div(TILE_ROWS) * step
        return panel.start.bitcast(dtypes.u8) + deep.length * (fetched + row_bytes), step
